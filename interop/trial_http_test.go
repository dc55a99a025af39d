package interop

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// An httpTrial is a trial on one version of HTTP.
type httpTrial struct {
	*trial
	http2 bool
}

func (t httpTrial) limits(*http.Request) (read, write throttle.Limiter) { return t.lim, t.lim }

func (t httpTrial) handler(h http.Handler) http.Handler {
	if t.lim == nil {
		return h
	}
	return throttlehttp.NewHandler(h, t.limits)
}

func (t httpTrial) transport(base http.RoundTripper) http.RoundTripper {
	if t.lim == nil {
		return base
	}
	return throttlehttp.NewTransport(base, t.limits)
}

// serve starts a server without TLS, which leaves sendfile in use. Its Close waits for the connections, so a use calls
// that before the limiter's count is read.
func (t httpTrial) serve(h http.Handler) *httptest.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(!t.http2)
	protocols.SetUnencryptedHTTP2(t.http2)
	s := httptest.NewUnstartedServer(h)
	s.Config.Protocols = &protocols
	s.Config.ErrorLog = log.New(t.Output(), "", 0)
	s.Start()
	s.Client().Transport.(*http.Transport).Protocols = &protocols
	return s
}

// A field is a header of a request.
type field struct{ name, value string }

func (t httpTrial) get(c *http.Client, url string, fields ...field) int {
	return t.fetch(c, http.MethodGet, url, nil, fields...)
}

// fetch records all that a client sees of a response, and returns the size of its body.
func (t httpTrial) fetch(c *http.Client, method, url string, body []byte, fields ...field) int {
	req := testkit.Must(http.NewRequestWithContext(testkit.For(t, patience), method, url, bytes.NewReader(body)))
	for _, f := range fields {
		req.Header.Set(f.name, f.value)
	}
	resp, err := c.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	resp.Header.Del("Date")
	t.note(method, fmt.Sprintf("%s %s, length %d, encoding %v, uncompressed %t, close %t",
		resp.Proto, resp.Status, resp.ContentLength, resp.TransferEncoding, resp.Uncompressed, resp.Close))
	for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
		t.note(name, fmt.Sprint(resp.Header[name]))
	}
	t.noteBytes("body", got, err)
	t.note("trailer", fmt.Sprint(resp.Trailer))
	t.note("the request's header afterwards", fmt.Sprint(req.Header))
	return len(got)
}
