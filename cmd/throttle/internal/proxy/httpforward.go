package proxy

import (
	"context"
	"errors"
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

// errUpgraded tells httputil.ReverseProxy that a response has been dealt with.
var errUpgraded = errors.New("the connection was upgraded")

// forward passes on a plain request as it is.
func (p *httpProxy) forward(w http.ResponseWriter, r *http.Request) {
	if err := checkForwardable(r); err != nil {
		http.Error(w, "throttle: "+err.Error(), http.StatusBadRequest)
		return
	}
	leaveContinueToTarget(w, r)
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // so that the copies of r also get trailers that were not declared
	}
	var body *requestBody
	if r.ContentLength != 0 {
		r, body = p.trackUpload(r)
		defer body.done()
	}
	r, sending := transmit(r)
	defer sending.end()
	_ = http.NewResponseController(w).EnableFullDuplex()
	(&httputil.ReverseProxy{
		Rewrite: restoreRequest,
		// ReverseProxy would relay an upgraded connection itself, but it ends a cut stream with an ordinary close.
		ModifyResponse: func(response *http.Response) error {
			body.answered(response.StatusCode)
			addVia(response.Header, response.Proto)
			if !isUpgrade(response) {
				w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // or the server adds those that are missing
				sending.outlast(w, response)
				return nil
			}
			p.upgrade(w, r, response, sending.target) // checkForwardable allows no upgrade under TLS
			return errUpgraded
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if !errors.Is(err, errUpgraded) {
				sending.closeIfUnread(w.Header())
				badGateway(w, r, err)
			}
		},
		Transport: p.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// dialLimited makes a connection for plain requests.
func (p *httpProxy) dialLimited(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := p.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	p.totals.WatchTarget(target)
	client, start := clientOf(ctx), time.Now()
	up, down := p.limitsOf(client)
	c := &targetConn{
		Conn: throttle.NewConn(target, down, up, p.limits.Options()...),
		bare: target.(*net.TCPConn), address: address, writing: &p.uploads,
	}
	c.closed = sync.OnceFunc(func() { p.logClosed(client, address, c.written.Load(), c.read.Load(), start) })
	return c, nil
}

// A targetConn carries plain requests to a target. It counts its bytes, and calls closed when it is closed.
type targetConn struct {
	net.Conn
	bare          *net.TCPConn
	address       string
	read, written atomic.Int64
	writing       *atomic.Int64 // raised during each Write
	closed        func()
	transmission  atomic.Pointer[transmission] // of the latest request
	upgraded      atomic.Bool                  // a relay has taken the bare connection over, and logs its end
}

func (c *targetConn) Read(b []byte) (int, error) {
	if c.upgraded.Load() {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func (c *targetConn) Write(b []byte) (int, error) {
	c.writing.Add(1)
	defer c.writing.Add(-1)
	sending := c.transmission.Load() // now, because the connection may be reused before Write returns
	n, err := c.Conn.Write(b)
	c.written.Add(int64(n))
	sending.wrote()
	return n, err
}

func (c *targetConn) Close() error {
	if !c.upgraded.Load() && c.transmission.Load().postponeClose(c) {
		return nil
	}
	if !c.upgraded.Load() {
		defer c.closed()
	}
	return c.Conn.Close()
}
