package throttle

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// A ThrottledConn is a net.Conn with a limit for each direction. Deadlines and Close end a wait for the limiter just
// as they end a wait for the network. On a packet network, datagrams are never split or cut.
type ThrottledConn struct {
	c  net.Conn
	rw ThrottledReadWriter
}

// NewConn returns c with its reads limited by read and its writes by write. They may be the same limiter, or nil.
//
// So that a handshake ends in time among many busy connections, the first 8 KiB in each direction go ahead of other
// streams, if they come within two seconds. They count against the limit as any others do. A fair.Group lets nobody
// go ahead.
func NewConn(c net.Conn, read, write Limiter, opts ...Option) *ThrottledConn {
	t := &ThrottledConn{c: c}
	t.rw.init(c, read, write, opts)
	t.rw.in.Open()
	t.rw.out.Open()
	return t
}

// Read behaves as [ThrottledReader.Read] does.
func (t *ThrottledConn) Read(p []byte) (int, error) { return t.rw.Read(p) }

// Write behaves as [ThrottledWriter.Write] does, except that concurrent calls take turns.
func (t *ThrottledConn) Write(p []byte) (int, error) { return t.rw.Write(p) }

// ReadFrom behaves as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledConn) ReadFrom(r io.Reader) (int64, error) { return t.rw.ReadFrom(r) }

// WriteTo behaves as [ThrottledReader.WriteTo] does.
func (t *ThrottledConn) WriteTo(w io.Writer) (int64, error) { return t.rw.WriteTo(w) }

// Close ends waiting and future calls with net.ErrClosed, and closes the connection.
func (t *ThrottledConn) Close() error { return t.rw.close() }

// CloseWrite shuts down the writing side, and ends a waiting write with net.ErrClosed. If the connection has no
// CloseWrite, the error is errors.ErrUnsupported and nothing changes.
func (t *ThrottledConn) CloseWrite() error {
	c, ok := t.c.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("throttle: CloseWrite on %T: %w", t.c, errors.ErrUnsupported)
	}
	return shutDown(t.rw.out.Interrupt, c.CloseWrite(), net.ErrClosed)
}

// CloseRead shuts down the reading side, and ends a waiting read with io.EOF. If the connection has no CloseRead, the
// error is errors.ErrUnsupported and nothing changes.
func (t *ThrottledConn) CloseRead() error {
	c, ok := t.c.(interface{ CloseRead() error })
	if !ok {
		return fmt.Errorf("throttle: CloseRead on %T: %w", t.c, errors.ErrUnsupported)
	}
	return shutDown(t.rw.in.Interrupt, c.CloseRead(), io.EOF)
}

// shutDown ends the waits of one side with cause, unless the half-close failed.
func shutDown(interrupt func(error), err, cause error) error {
	if err == nil {
		interrupt(cause)
	}
	return err
}

// SetDeadline sets the deadlines of both directions.
func (t *ThrottledConn) SetDeadline(d time.Time) error {
	t.rw.in.SetDeadline(d)
	t.rw.out.SetDeadline(d)
	return t.c.SetDeadline(d)
}

// SetReadDeadline sets the deadline of present and future reads, their waits included.
func (t *ThrottledConn) SetReadDeadline(d time.Time) error {
	t.rw.in.SetDeadline(d)
	return t.c.SetReadDeadline(d)
}

// SetWriteDeadline sets the deadline of present and future writes, their waits included.
func (t *ThrottledConn) SetWriteDeadline(d time.Time) error {
	t.rw.out.SetDeadline(d)
	return t.c.SetWriteDeadline(d)
}

// LocalAddr returns the local address of the connection.
func (t *ThrottledConn) LocalAddr() net.Addr { return t.c.LocalAddr() }

// RemoteAddr returns the remote address of the connection.
func (t *ThrottledConn) RemoteAddr() net.Addr { return t.c.RemoteAddr() }

// NetConn returns the wrapped connection, for socket options. Reading or writing it directly skips the limits.
func (t *ThrottledConn) NetConn() net.Conn { return t.c }
