package throttlehttp

import (
	"io"
	"net/http"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
)

// NewTransport returns a RoundTripper that sends requests through base, with the response's body limited by read and
// the request's by write. It calls limits once for each request, redirects included. Either limiter may be nil, and so
// may limits. A nil base is http.DefaultTransport.
//
// A body is charged as it is sent, once for each attempt. A wait ends with the request's context, except on a
// connection that was upgraded, which keeps both limits. A file that is uploaded under a limit does not use sendfile.
//
// If base is an [*http.Transport], a gzip response is counted as it travels, and then decompressed as base would have
// done. What any other base decompresses is counted after that.
//
// An HTTP/2 server may send a whole stream window, by default 4 MiB, ahead of the reader. With a nil base, an https
// request under a low read limit therefore goes through a copy of http.DefaultTransport whose window is about a second
// of the rate. A response keeps its window, and gets at most that in each round trip even if the limit is raised.
// Any other base is used as it is, also http.DefaultTransport when it is passed by name.
func NewTransport(base http.RoundTripper, limits func(*http.Request) (read, write throttle.Limiter)) http.RoundTripper {
	var windows *windowSet
	if base == nil {
		base = http.DefaultTransport
		windows = windowSetOf(base)
	}
	if limits == nil {
		return base
	}
	return &transport{base: base, windows: windows, limits: limits}
}

type transport struct {
	base    http.RoundTripper
	windows *windowSet // nil if base is used as it is
	limits  func(*http.Request) (read, write throttle.Limiter)
	latency callsize.Latency
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	read, write := t.limits(req)
	base := t.base
	if t.windows != nil {
		base = t.windows.choose(req, read)
	}
	out := *req
	out.Body = limitBody(req.Context(), req.Body, write)
	if req.GetBody != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := req.GetBody()
			return limitBody(req.Context(), body, write), err
		}
	}
	// Base leaves a response compressed if the request asked for that itself.
	askGzip := read != nil && addsGzip(base, req)
	if askGzip {
		out.Header = req.Header.Clone()
		out.Header.Set("Accept-Encoding", "gzip")
	}
	resp, err := t.timedRoundTrip(base, &out, read, write)
	if err != nil {
		return nil, err
	}
	resp.Request = req
	if body, upgraded := resp.Body.(io.ReadWriteCloser); upgraded {
		resp.Body = limitUpgraded(body, read, write)
		return resp, nil
	}
	compressed := askGzip && hasGzipBody(resp)
	resp.Body = limitBody(req.Context(), resp.Body, read)
	if compressed {
		decompress(resp)
	}
	return resp, nil
}

// CloseIdleConnections is what http.Client looks for.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
	if t.windows != nil {
		t.windows.closeIdleConnections()
	}
}
