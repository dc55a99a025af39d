package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
)

// An httpProxy is a forward proxy for one program. Other users of the machine can reach its port, so it has a password.
type httpProxy struct {
	*service
	password  string
	used      atomic.Bool
	transport *http.Transport
}

type clientKey struct{}

func clientOf(ctx context.Context) *net.TCPConn { return ctx.Value(clientKey{}).(*net.TCPConn) }

func newHTTPProxy(s *service) *httpProxy {
	p := &httpProxy{service: s, password: rand.Text()}
	p.transport = &http.Transport{DialContext: p.dialLimited, DisableCompression: true, MaxIdleConns: spareDescriptors / 2}
	return p
}

func (p *httpProxy) url(addr net.Addr) string {
	return fmt.Sprintf("http://throttle:%s@%s", p.password, addr)
}

func (p *httpProxy) close() { p.transport.CloseIdleConnections() }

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
				p.release(c)
			}
		},
	}
	_ = server.Serve(acceptFunc{ln, func() (net.Conn, error) { return p.accept(ctx, ln) }})
}

// An acceptFunc is a listener with another Accept.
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
	switch client := clientOf(r.Context()); {
	case r.Method == http.MethodConnect:
		defer p.release(client) // the server does not report the end of a connection that was hijacked
		p.tunnel(w, r)
	case r.Header.Get("Upgrade") != "":
		defer p.release(client)
		p.forward(w, r)
	default:
		// If the body is cut, forward panics, and the connection is reset. On HTTP/1.0 nothing else would show that.
		_ = client.SetLinger(0)
		p.forward(w, r)
		_ = client.SetLinger(-1)
	}
}

func badGateway(w http.ResponseWriter, _ *http.Request, err error) {
	http.Error(w, "throttle: "+err.Error(), http.StatusBadGateway)
}

func (p *httpProxy) tunnel(w http.ResponseWriter, r *http.Request) {
	// A client that half-closes after its first bytes ends the request's context, and still wants the answer.
	target, err := p.dial(context.WithoutCancel(r.Context()), "tcp", r.Host)
	if err != nil {
		badGateway(w, r, err)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = target.Close()
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // the relay meets any failure again
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	p.relay(client.(*net.TCPConn), target.(*net.TCPConn), r.Host, early)
}

// forward passes on a plain request as it is.
func (p *httpProxy) forward(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or the server would guess one
	_ = http.NewResponseController(w).EnableFullDuplex()
	(&httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) { // it undoes the cleaning that suits a reverse proxy
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				pr.Out.Header[name] = pr.In.Header[name]
			}
		},
		Transport: p.transport, FlushInterval: -1, ErrorHandler: badGateway, ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// dialLimited makes a connection for plain requests.
func (p *httpProxy) dialLimited(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := p.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	client, start := clientOf(ctx), time.Now()
	up, down := p.limitsOf(client)
	c := &countedConn{Conn: throttle.NewConn(target, down, up, p.flags.options()...)}
	c.closed = sync.OnceFunc(func() { p.logClosed(client, address, c.written.Load(), c.read.Load(), start) })
	return c, nil
}

// A countedConn counts its bytes, and tells when it is closed.
type countedConn struct {
	net.Conn
	read, written atomic.Int64
	closed        func()
}

func (c *countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func (c *countedConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	c.written.Add(int64(n))
	return n, err
}

func (c *countedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
