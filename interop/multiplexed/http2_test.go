package multiplexed

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

func newHTTP2Server(t *testing.T) *httptest.Server {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Method == http.MethodGet {
			_, _ = io.Copy(w, testkit.Zeros{})
		}
	}))
	s.EnableHTTP2 = true
	t.Cleanup(s.Close)
	return s
}

func onBulk(lim throttle.Limiter) func(*http.Request) (read, write throttle.Limiter) {
	return func(r *http.Request) (read, write throttle.Limiter) {
		if r.URL.Path == "/bulk" {
			return lim, nil
		}
		return nil, nil
	}
}

func wantQuickPosts(t *testing.T, lim *bucket.Limiter, client *http.Client, url, method string, bulk io.Reader) {
	post := func() {
		resp := testkit.Must(client.Post(url, "text/plain", strings.NewReader(strings.Repeat("x", 32*throttle.KiB))))
		testkit.OK(resp.Body.Close())
		testkit.Within(t, "HTTP version", resp.ProtoMajor, 2, 2)
	}
	post() // opens the connection that the bulk stream then shares
	req := testkit.Must(http.NewRequestWithContext(t.Context(), method, url+"/bulk", bulk))
	go func() {
		if resp, err := client.Do(req); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
	}()
	wantQuickBesideBulk(t, lim, post)
}

func TestHTTP2CallsAreQuickBesideALimitedUpload(t *testing.T) {
	t.Parallel()
	s, lim := newHTTP2Server(t), bucket.MustNew(rate)
	limitUploads(s.Config, onBulk(lim))
	s.StartTLS()
	wantQuickPosts(t, lim, s.Client(), s.URL, http.MethodPut, testkit.Zeros{})
}

func TestHTTP2CallsAreQuickBesideALimitedDownload(t *testing.T) {
	t.Parallel()
	s, lim := newHTTP2Server(t), bucket.MustNew(rate)
	s.StartTLS()
	wantQuickPosts(t, lim, limitDownloads(s.Client().Transport.(*http.Transport), onBulk(lim)), s.URL, http.MethodGet, nil)
}
