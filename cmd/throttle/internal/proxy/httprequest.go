package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
)

// checkForwardable returns why r cannot be passed on as a plain request.
func checkForwardable(r *http.Request) error {
	switch {
	case r.URL.Host == "" || r.URL.Scheme != "http" && r.URL.Scheme != "https":
		return fmt.Errorf("the proxy needs an http:// or https:// URL, or CONNECT, but got %q", r.URL.Redacted())
	case r.URL.Scheme == "https" && r.Header.Get("Upgrade") != "":
		return errors.New("the proxy cannot upgrade a connection to an https:// URL; use CONNECT")
	}
	return nil
}

// restoreRequest undoes the cleaning that suits a reverse proxy, so that the target gets what the client sent.
func restoreRequest(pr *httputil.ProxyRequest) {
	pr.Out.URL = verbatimURL(pr.In)
	pr.Out.Trailer = pr.In.Trailer // the same map, because its values arrive after the body
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		pr.Out.Header[name] = pr.In.Header[name]
	}
	addVia(pr.Out.Header, pr.In.Proto)
}

// verbatimURL returns the URL of r in a form whose path and query a transport sends as the client wrote them. It would
// encode a parsed path afresh, which turns /a%2Fb|c into /a/b%7Cc.
func verbatimURL(r *http.Request) *url.URL {
	target, _, _ := strings.Cut(r.RequestURI, "#") // Python's urllib sends the fragment, but only to a proxy
	target, query, hasQuery := strings.Cut(target, "?")
	u := &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, RawQuery: query, ForceQuery: hasQuery}
	_, target, _ = strings.Cut(target, "://")
	_, path, hasPath := strings.Cut(target, "/")
	switch path = "/" + path; {
	case !hasPath && !hasQuery && r.Method == http.MethodOptions:
		u.Opaque = "*" // RFC 9112, section 3.2.4
	case !strings.HasPrefix(path, "//"):
		u.Opaque = path
	default:
		// An opaque path that starts with two slashes is taken for a host. If parsing changes this one, only the
		// absolute form keeps it, which every HTTP/1.1 server has to accept.
		u.Path, _ = url.PathUnescape(path)
		if u.RawPath = path; u.EscapedPath() != path {
			u.Opaque = "//" + u.Host + path
		}
	}
	return u
}

// addVia names the proxy in a message that came with the given protocol, as RFC 9110 asks in section 7.6.3.
func addVia(h http.Header, proto string) {
	h.Add("Via", strings.TrimPrefix(proto, "HTTP/")+" throttle")
}

// leaveContinueToTarget keeps the server from sending "100 Continue" when the body is first read. It has no setting
// for that, but sends only one, so this has it write that one to nowhere. The target's own is passed on like any 1xx.
func leaveContinueToTarget(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Expect") == "" {
		return
	}
	client := r.Context().Value(clientKey{}).(*clientConn)
	client.discarding.Store(true)
	w.WriteHeader(http.StatusContinue)
	client.discarding.Store(false)
}

// A clientConn is a client's connection as the HTTP server gets it.
type clientConn struct {
	*net.TCPConn
	discarding atomic.Bool // writes succeed and send nothing
}

func (c *clientConn) Write(p []byte) (int, error) {
	if c.discarding.Load() {
		return len(p), nil
	}
	return c.TCPConn.Write(p)
}
