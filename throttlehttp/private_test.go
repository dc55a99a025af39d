package throttlehttp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/throttle/throttle/internal/sys"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestTheWriterOfAnHTTP1ServerStillLeadsToItsConnection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn := connOf(w); conn == nil || conn.RemoteAddr().String() != r.RemoteAddr {
			t.Errorf("in a %T, connOf finds %v", w, conn)
		}
		if sys.FindSink(w) == nil {
			t.Errorf("a %T is not known to lead to sendfile", w)
		}
	}))
	defer server.Close()
	testkit.OK(testkit.Must(server.Client().Get(server.URL)).Body.Close())
}

func TestAResponseWithoutABodyIsStillRecognised(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/cached" {
				w.WriteHeader(http.StatusNotModified)
			}
			_, _ = io.WriteString(w, "body")
		}))
		server.EnableHTTP2 = h2
		server.StartTLS()
		for path, want := range map[string]bool{"/cached": true, "/": false} {
			body := testkit.Must(server.Client().Get(server.URL + path)).Body
			if endedWithHeader(body) != want {
				t.Errorf("%s has a %T, for which endedWithHeader is %v", path, body, !want)
			}
			testkit.OK(body.Close())
		}
		server.Close()
	}
}
