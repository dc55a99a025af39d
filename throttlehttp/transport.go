package throttlehttp

import (
	"io"
	"net/http"

	"github.com/throttle/throttle"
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
func NewTransport(base http.RoundTripper, limits func(*http.Request) (read, write throttle.Limiter)) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	if limits == nil {
		return base
	}
	return &transport{base, limits}
}

type transport struct {
	base   http.RoundTripper
	limits func(*http.Request) (read, write throttle.Limiter)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	read, write := t.limits(req)
	out := *req
	out.Body = limitBody(req.Context(), req.Body, write)
	if req.GetBody != nil {
		out.GetBody = func() (io.ReadCloser, error) {
			body, err := req.GetBody()
			return limitBody(req.Context(), body, write), err
		}
	}
	// Base leaves a response compressed if the request asked for that itself.
	askGzip := read != nil && addsGzip(t.base, req)
	if askGzip {
		out.Header = req.Header.Clone()
		out.Header.Set("Accept-Encoding", "gzip")
	}
	resp, err := t.base.RoundTrip(&out)
	if err != nil {
		return nil, err
	}
	resp.Request = req
	if w, upgraded := resp.Body.(io.Writer); upgraded {
		resp.Body = limitUpgraded(resp.Body, w, read, write)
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
func (t *transport) CloseIdleConnections() { (&http.Client{Transport: t.base}).CloseIdleConnections() }

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// limitUpgraded returns a limited connection without the addresses and deadlines, which a body does not have.
func limitUpgraded(body io.ReadCloser, w io.Writer, read, write throttle.Limiter) io.ReadCloser {
	return struct{ halfCloser }{throttle.NewConn(stream{body, w}, read, write)}
}
