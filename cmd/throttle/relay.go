package main

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/shape"
)

const (
	dialTimeout = 30 * time.Second
	// patience is how long a write to a dead connection may take to fail.
	patience = 500 * time.Millisecond
)

// An end is one of the two connections of a relay.
type end struct {
	conn    *net.TCPConn
	out     *throttle.ThrottledWriter
	written chan struct{} // closed when nothing more will be written to it
	shut    atomic.Bool   // we have half-closed it
	broken  atomic.Bool   // a write met its reset, which the kernel reports only once
}

func (m *proxyMode) newEnd(c net.Conn, write throttle.Limiter) *end {
	return &end{conn: c.(*net.TCPConn), out: throttle.NewWriter(c, write, m.options()...), written: make(chan struct{})}
}

// relay connects one client to the target, until both have finished sending or one of them fails.
func (m *proxyMode) relay(client net.Conn, to string, up, down throttle.Limiter) {
	near := m.newEnd(client, down)
	c, err := (&net.Dialer{Timeout: dialTimeout, Control: m.control}).Dial("tcp", to)
	if err != nil {
		warn(fmt.Errorf("client %s: %w", client.RemoteAddr(), err))
		near.reset()
		return
	}
	far := m.newEnd(c, up)
	go forward(far, near)
	forward(near, far)
	<-far.written
	_, _ = near.out.Close(), far.out.Close()
}

// forward copies one direction, and passes on how it ended.
func forward(dst, src *end) {
	defer close(dst.written)
	_, err := dst.out.ReadFrom(src.conn)
	switch {
	case err == nil && src.endedCleanly():
		dst.shut.Store(true)
		_ = dst.conn.CloseWrite()
		shape.Drain(dst.conn)
	case err != nil && src.alive() && !dst.alive():
		// What dst sent before it failed may still be waiting for the limit. The other direction delivers that first.
		dst.broken.Store(!errors.Is(err, syscall.EPIPE))
	default:
		src.reset()
		shape.Drain(dst.conn)
		dst.reset()
	}
}

// alive tries an empty write. That may have to wait behind a real one, which only a live peer can hold up.
func (e *end) alive() bool {
	result := make(chan error, 1)
	go func() {
		_, err := e.conn.Write(nil)
		result <- err
	}()
	select {
	case err := <-result:
		return err == nil
	case <-time.After(patience):
		return true
	}
}

// endedCleanly tells a true end of the data from the one that is read after a write has used up the reset.
func (e *end) endedCleanly() bool {
	if e.shut.Load() || e.alive() {
		return true
	}
	select {
	case <-e.written:
	case <-time.After(patience): // no write is failing just now
	}
	return !e.broken.Load()
}

// reset closes e so that its peer sees a failure, and cannot take a cut stream for a whole one.
func (e *end) reset() {
	_ = e.conn.SetLinger(0)
	_ = e.out.Close()
}
