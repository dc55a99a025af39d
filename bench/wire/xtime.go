//go:build linux

package main

import (
	"context"
	"io"
	"net"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
)

// xTimeLimit has the wrappers that users of x/time write, with a burst of 10 ms of the rate.
type xTimeLimit struct{ lim *rate.Limiter }

func newXTimeLimit(r throttle.Rate) limit {
	return xTimeLimit{rate.NewLimiter(rate.Limit(r), int(r/100))}
}

func (l xTimeLimit) setRate(r throttle.Rate) {
	if r == throttle.Unlimited {
		l.lim.SetLimit(rate.Inf)
		l.lim.SetBurst(bufferSize)
		return
	}
	l.lim.SetLimit(rate.Limit(r))
	l.lim.SetBurst(int(r / 100))
}

// wait asks in parts and tries again after an error, because setRate may lower the burst at any moment.
func (l xTimeLimit) wait(n int) {
	for n > 0 {
		part := min(n, l.lim.Burst())
		if l.lim.WaitN(context.Background(), part) == nil {
			n -= part
		}
	}
}

// dial ignores the direction, since the limited side of a trial either reads or writes.
func (l xTimeLimit) dial(address string, _ direction) (net.Conn, error) {
	c, err := net.Dial("tcp", address)
	return xTimeConn{c, l}, err
}

func (l xTimeLimit) listener(ln net.Listener, _ direction) net.Listener { return xTimeListener{ln, l} }

func (l xTimeLimit) writer(w io.Writer) io.Writer { return xTimeWriter{w, l} }

type xTimeListener struct {
	net.Listener
	limit xTimeLimit
}

func (x xTimeListener) Accept() (net.Conn, error) {
	c, err := x.Listener.Accept()
	return xTimeConn{c, x.limit}, err
}

type xTimeConn struct {
	net.Conn
	limit xTimeLimit
}

func (x xTimeConn) NetConn() net.Conn { return x.Conn }

func (x xTimeConn) Write(p []byte) (int, error) { return xTimeWriter{x.Conn, x.limit}.Write(p) }

func (x xTimeConn) Read(p []byte) (int, error) {
	n, err := x.Conn.Read(p[:min(len(p), x.limit.lim.Burst())])
	x.limit.wait(n)
	return n, err
}

type xTimeWriter struct {
	w     io.Writer
	limit xTimeLimit
}

func (x xTimeWriter) Write(p []byte) (total int, err error) {
	for total < len(p) && err == nil {
		n := min(len(p)-total, x.limit.lim.Burst())
		x.limit.wait(n)
		n, err = x.w.Write(p[total : total+n])
		total += n
	}
	return total, err
}
