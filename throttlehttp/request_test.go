package throttlehttp_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

func TestMiddlewareSeesTheRequestAsItDoesBare(t *testing.T) {
	const chunked = "POST /a/7/b/c HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n" +
		"Content-Type: application/x-www-form-urlencoded\r\n"
	mux := http.NewServeMux()
	mux.HandleFunc("/a/{id}/{rest...}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, r.ParseForm(), r.Trailer)
		w.(http.Flusher).Flush()
		w.Header().Set(http.TrailerPrefix+"Late", "1")
	})
	for name, text := range map[string]string{
		"no body":              "GET /a/7/b/c?k=v HTTP/1.1\r\nHost: a\r\n\r\n",
		"undeclared trailer":   chunked + "\r\n3\r\nk=v\r\n0\r\nSum: 1\r\n\r\n",
		"declared trailer":     chunked + "Trailer: Sum\r\n\r\n3\r\nk=v\r\n0\r\nSum: 1\r\n\r\n",
		"over MaxBytesHandler": chunked + "\r\n9\r\nk=1234567\r\n0\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			see := func(h http.Handler) string {
				s := serve(t, false, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if strings.HasPrefix(name, "over") {
						http.MaxBytesHandler(h, 5).ServeHTTP(w, r)
						return
					}
					h.ServeHTTP(w, r)
					_, _ = fmt.Fprintln(w, r.Pattern, r.PathValue("id"), r.PathValue("rest"))
					_, _ = fmt.Fprintln(w, r.Form, r.PostForm, r.Trailer)
				}))
				c := testkit.Must(net.Dial("tcp", s.Listener.Addr().String()))
				defer func() { _ = c.Close() }()
				testkit.Must(io.WriteString(c, text))
				resp := testkit.Must(http.ReadResponse(bufio.NewReader(c), nil))
				got := body(resp)
				return fmt.Sprintln(string(got), resp.Trailer, resp.Close)
			}
			if got, want := see(throttlehttp.NewHandler(mux, newPair(fast).limits)), see(mux); got != want {
				t.Errorf("got  %swant %s", got, want)
			}
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A transport sends what each read of the body brings in a frame or a chunk of its own.
func TestASlowUploadFillsItsPackets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := roundTripper(func(r *http.Request) (*http.Response, error) {
			testkit.Near(t, "first read", testkit.Must(r.Body.Read(make([]byte, 4096))), 1448, 0)
			return &http.Response{Body: http.NoBody}, nil
		})
		upload := request(t.Context(), http.MethodPut, "http://store.example", testkit.Zeros{})
		testkit.Must(throttlehttp.NewTransport(base, newPair(4000).limits).RoundTrip(upload))
	})
}
