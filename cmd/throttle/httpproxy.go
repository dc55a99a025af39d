package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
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
	uploads   atomic.Int64 // request bodies, and single writes, that plain requests have yet to deliver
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

// delivered reports whether the targets have all that the clients have sent.
func (p *httpProxy) delivered() bool {
	return p.uploads.Load() == 0 && !slices.ContainsFunc(p.relays(), (*relay).uploading)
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
				p.release(c)
			}
		},
	}
	_ = server.Serve(acceptFunc{ln, func() (net.Conn, error) { return p.accept(ctx, ln) }})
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
	client := clientOf(r.Context())
	response := &hijackRecorder{ResponseWriter: w}
	defer func() {
		if response.hijacked { // the server does not report the end of such a connection
			p.release(client)
		}
	}()
	if r.Method == http.MethodConnect {
		p.tunnel(response, r)
		return
	}
	// If the body is cut, forward panics, and the connection is reset. On HTTP/1.0 nothing else would show that.
	resetOnClose(client)
	p.forward(response, r)
	flushOnClose(client)
}

// A hijackRecorder notes whether its connection was hijacked, for a tunnel or for an upgrade to another protocol.
type hijackRecorder struct {
	http.ResponseWriter
	hijacked bool
}

func (h *hijackRecorder) Unwrap() http.ResponseWriter { return h.ResponseWriter }

func (h *hijackRecorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.hijacked = true
	return hijackedConn{c.(*net.TCPConn)}, buffered, nil
}

// A hijackedConn is reset by Close unless CloseWrite came first. After an upgrade, httputil.ReverseProxy calls CloseWrite
// only if the target's stream was whole.
type hijackedConn struct{ *net.TCPConn }

func (c hijackedConn) CloseWrite() error {
	flushOnClose(c.TCPConn)
	return c.TCPConn.CloseWrite()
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
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // if this fails, the relay fails too
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	p.relay(clientOf(r.Context()), target.(*net.TCPConn), r.Host, early)
}

// forward passes on a plain request as it is.
func (p *httpProxy) forward(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		ctx, finish := p.trackUpload(r.Context())
		defer finish()
		r = r.WithContext(ctx)
	}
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

// trackUpload counts a request as an upload until its body is written or finish is called. The context that it returns
// ends graceTime after the request's own, because a client may close while the end of its body still waits for the limit.
func (p *httpProxy) trackUpload(request context.Context) (ctx context.Context, finish func()) {
	p.uploads.Add(1)
	written := sync.OnceFunc(func() { p.uploads.Add(-1) })
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	stop := context.AfterFunc(request, func() { time.AfterFunc(graceTime, cancel) })
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { written() }}
	return httptrace.WithClientTrace(ctx, trace), func() {
		stop()
		cancel()
		written()
	}
}

// dialLimited makes a connection for plain requests.
func (p *httpProxy) dialLimited(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := p.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	client, start := clientOf(ctx), time.Now()
	up, down := p.limitsOf(client)
	limited := throttle.NewConn(target, down, up, p.flags.options()...)
	c := &countedConn{Conn: limited, closeWrite: limited.CloseWrite, writing: &p.uploads}
	c.closed = sync.OnceFunc(func() { p.logClosed(client, address, c.written.Load(), c.read.Load(), start) })
	return c, nil
}

// A countedConn counts its bytes, and calls closed when it is closed.
type countedConn struct {
	net.Conn
	read, written atomic.Int64
	writing       *atomic.Int64 // raised during each Write
	closeWrite    func() error
	closed        func()
}

func (c *countedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.writing.Add(1)
	defer c.writing.Add(-1)
	n, err := c.Conn.Write(b)
	c.written.Add(int64(n))
	return n, err
}

func (c *countedConn) CloseWrite() error { return c.closeWrite() }

func (c *countedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
