package throttle

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/throttle/throttle/internal/interrupt"
)

// A ThrottledConn is a net.Conn with a limit for each direction. Deadlines and Close end a wait for the limiter just
// as they end a wait for the network. On a packet network, datagrams are never split or cut.
type ThrottledConn struct {
	duplex
	conn net.Conn
}

// NewConn returns c with its reads limited by read and its writes by write. They may be the same limiter, or nil.
func NewConn(c net.Conn, read, write Limiter, opts ...Option) *ThrottledConn {
	t := &ThrottledConn{conn: c}
	t.init(c, read, write, opts)
	return t
}

// Close ends waiting and future calls with net.ErrClosed, and closes the connection.
func (t *ThrottledConn) Close() error { return t.close() }

// CloseWrite shuts down the writing side, and ends a waiting write with net.ErrClosed. If the connection has no
// CloseWrite, the error is errors.ErrUnsupported and nothing changes.
func (t *ThrottledConn) CloseWrite() error {
	c, ok := t.conn.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("throttle: CloseWrite on %T: %w", t.conn, errors.ErrUnsupported)
	}
	return shutDown(&t.out.canceler, c.CloseWrite(), net.ErrClosed)
}

// CloseRead shuts down the reading side, and ends a waiting read with io.EOF. If the connection has no CloseRead, the
// error is errors.ErrUnsupported and nothing changes.
func (t *ThrottledConn) CloseRead() error {
	c, ok := t.conn.(interface{ CloseRead() error })
	if !ok {
		return fmt.Errorf("throttle: CloseRead on %T: %w", t.conn, errors.ErrUnsupported)
	}
	return shutDown(&t.in.canceler, c.CloseRead(), io.EOF)
}

// shutDown ends the waits of one side with cause, unless the half-close failed.
func shutDown(waits *interrupt.Canceler, err, cause error) error {
	if err == nil {
		waits.Close(cause)
	}
	return err
}

// SetDeadline sets the deadlines of both directions.
func (t *ThrottledConn) SetDeadline(d time.Time) error {
	t.in.canceler.SetDeadline(d)
	t.out.canceler.SetDeadline(d)
	return t.conn.SetDeadline(d)
}

// SetReadDeadline sets the deadline of present and future reads, their waits included.
func (t *ThrottledConn) SetReadDeadline(d time.Time) error {
	t.in.canceler.SetDeadline(d)
	return t.conn.SetReadDeadline(d)
}

// SetWriteDeadline sets the deadline of present and future writes, their waits included.
func (t *ThrottledConn) SetWriteDeadline(d time.Time) error {
	t.out.canceler.SetDeadline(d)
	return t.conn.SetWriteDeadline(d)
}

// LocalAddr returns the local address of the connection.
func (t *ThrottledConn) LocalAddr() net.Addr { return t.conn.LocalAddr() }

// RemoteAddr returns the remote address of the connection.
func (t *ThrottledConn) RemoteAddr() net.Addr { return t.conn.RemoteAddr() }

// NetConn returns the wrapped connection, for socket options. Reading or writing it directly skips the limits.
func (t *ThrottledConn) NetConn() net.Conn { return t.conn }
