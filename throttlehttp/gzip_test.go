package throttlehttp_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

func gzipped() []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	testkit.Must(io.WriteString(w, strings.Repeat("a line of text\n", 2000)))
	testkit.OK(w.Close())
	return packed.Bytes()
}

type otherBase struct{ http.RoundTripper }

func TestGzipIsCountedOnTheWireAndLooksAsItDoesBare(t *testing.T) {
	packed := gzipped()
	h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"] = nil
		w.Header().Set("Asked", fmt.Sprint(r.Header["Accept-Encoding"]))
		w.Header().Set("Content-Encoding", "GZip")
		switch r.URL.Path {
		case "/empty":
		case "/flushed":
			w.(http.Flusher).Flush()
		case "/unchanged":
			w.Header().Set("Content-Length", strconv.Itoa(len(packed)))
			w.WriteHeader(http.StatusNotModified)
		case "/short":
			_, _ = w.Write(packed[:50])
		case "/damaged":
			_, _ = io.WriteString(w, "this is not gzip")
		default:
			_, _ = w.Write(packed)
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Sum", "1")
		}
	})
	onBoth(t, func(t *testing.T, h2 bool) {
		s := serve(t, h2, h)
		for name, c := range map[string]struct {
			method, path, header, value string
			disable, other, nested      bool
			charged                     int
		}{
			"gzip":                {charged: len(packed)},
			"nested":              {nested: true, charged: len(packed)},
			"empty":               {path: "/empty"},
			"empty and flushed":   {path: "/flushed"},
			"not modified":        {path: "/unchanged"},
			"not modified nested": {path: "/unchanged", nested: true},
			"short":               {path: "/short", charged: 50},
			"damaged":             {path: "/damaged", charged: 16},
			"HEAD":                {method: http.MethodHead, path: "/empty"},
			"Range":               {header: "Range", value: "bytes=0-", charged: len(packed)},
			"own Accept-Encoding": {header: "Accept-Encoding", value: "gzip", charged: len(packed)},
			"DisableCompression":  {disable: true, charged: len(packed)},
			"another base":        {other: true, charged: 30_000},
		} {
			t.Run(name, func(t *testing.T) {
				own := s.Client().Transport.(*http.Transport).Clone()
				defer own.CloseIdleConnections()
				own.DisableCompression = c.disable
				see := func(rt http.RoundTripper) string {
					req := request(t.Context(), c.method, s.URL+c.path, nil)
					if c.header != "" {
						req.Header.Set(c.header, c.value)
					}
					resp := testkit.Must(rt.RoundTrip(req))
					status, got, err := readAll(resp, nil)
					return fmt.Sprintln(resp.Proto, status, resp.Header, resp.Trailer, resp.ContentLength,
						resp.Uncompressed, resp.Request == req, req.Header, sha256.Sum256(got), err)
				}
				var base http.RoundTripper = own
				if c.other {
					base = otherBase{own}
				} else if c.nested {
					base = throttlehttp.NewTransport(own, newPair(fast).limits)
				}
				p := newPair(fast)
				if got, want := see(throttlehttp.NewTransport(base, p.limits)), see(own); got != want {
					t.Errorf("got  %swant %s", got, want)
				}
				p.paid(t, c.charged, 0)
			})
		}
	})
}

func TestAGzipBodyIsReadLazilyAndCloseEndsItsWait(t *testing.T) {
	onBoth(t, func(t *testing.T, h2 bool) {
		l := connect(t, h2, fast, fast, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(gzipped())
		})
		l.client.read.Pause()
		resp, result := testkit.Must(l.Get(l.url)), make(chan error)
		go func() { _, err := io.ReadAll(resp.Body); result <- err }()
		testkit.Eventually(t, "the read waits", func() bool { return l.client.read.Stats().Waiting == 1 })
		testkit.OK(resp.Body.Close())
		if <-result == nil {
			t.Error("the body looks whole")
		}
	})
}
