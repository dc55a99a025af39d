package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
)

// An httpProxy is a forward proxy for one program. Other users of the machine can reach its port, so it has a password.
type httpProxy struct {
	*service
	password  string
	used      atomic.Bool
	uploads   atomic.Int64 // the writes of plain requests that are under way
	transport *http.Transport
}

type clientKey struct{}

func clientOf(ctx context.Context) *net.TCPConn { return ctx.Value(clientKey{}).(*clientConn).TCPConn }

func newHTTPProxy(s *service) *httpProxy {
	p := &httpProxy{service: s, password: rand.Text()}
	p.transport = &http.Transport{DialContext: p.dialLimited, DisableCompression: true, MaxIdleConns: spareDescriptors / 2}
	return p
}

func (p *httpProxy) url(addr net.Addr) string {
	return fmt.Sprintf("http://throttle:%s@%s", p.password, addr)
}

func (p *httpProxy) close() { p.transport.CloseIdleConnections() }

// delivered reports whether the targets have all that the clients have sent.
func (p *httpProxy) delivered() bool {
	return p.allSent() && p.uploads.Load() == 0
}

// serve accepts clients until ctx ends.
func (p *httpProxy) serve(ctx context.Context, ln net.Listener) {
	context.AfterFunc(ctx, func() { _ = ln.Close() })
	server := &http.Server{
		Handler:           p,
		ReadHeaderTimeout: dialTimeout,
		ErrorLog:          log.New(io.Discard, "", 0), // the program sees each failure itself
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, clientKey{}, c) },
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				p.release(c.(*clientConn).TCPConn)
			}
		},
		DisableGeneralOptionsHandler: true, // it would answer "OPTIONS *" in the target's place
	}
	_ = server.Serve(acceptFunc{ln, func() (net.Conn, error) {
		c, err := p.accept(ctx, ln)
		return &clientConn{TCPConn: c}, err
	}})
}

// An acceptFunc is a listener whose Accept is replaced.
type acceptFunc struct {
	net.Listener
	accept func() (net.Conn, error)
}

func (a acceptFunc) Accept() (net.Conn, error) { return a.accept() }

func (p *httpProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, password, _ := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
	if subtle.ConstantTimeCompare([]byte(password), []byte(p.password)) == 0 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="throttle"`)
		http.Error(w, "throttle: this proxy is only for the program that it started", http.StatusProxyAuthRequired)
		return
	}
	p.used.Store(true)
	if r.Method == http.MethodConnect {
		p.tunnel(w, r)
		return
	}
	// If the body is cut, forward panics, and the connection is reset. On HTTP/1.0 nothing else would show that.
	client := clientOf(r.Context())
	resetOnClose(client)
	p.forward(w, r)
	flushOnClose(client)
}

func badGateway(w http.ResponseWriter, _ *http.Request, err error) {
	http.Error(w, "throttle: "+err.Error(), http.StatusBadGateway)
}
