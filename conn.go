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

// A duplex is the two sides of one stream.
type duplex struct {
	in        ThrottledReader
	out       ThrottledWriter
	writeLock interrupt.Mutex
}

func (d *duplex) init(rw io.ReadWriter, read, write Limiter, opts []Option) {
	settings := newSettings(opts)
	d.in.src, d.out.dst = rw, rw
	initSide(&d.in.side, reading, rw, read, settings)
	initSide(&d.out.side, writing, rw, write, settings)
	d.writeLock.Init()
}

// write holds a lock for the whole of p. A bare connection never mixes the bytes of concurrent writes, and the wrapper
// would, since it cuts them into parts.
func (d *duplex) write(p []byte) (int, error) {
	if !d.writeLock.TryLock() {
		ctx := d.out.canceler.Context()
		if err := d.writeLock.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
	}
	defer d.writeLock.Unlock()
	return d.out.Write(p)
}

func (d *duplex) readFrom(r io.Reader) (int64, error) {
	c := d.out.copierFrom(r)
	c.write, c.writeLock = d.write, &d.writeLock
	return c.run()
}

func (d *duplex) close() error {
	d.in.canceler.Close(net.ErrClosed)
	return d.out.Close()
}

// Read behaves as [ThrottledReader.Read] does.
func (t *ThrottledConn) Read(p []byte) (int, error) { return t.in.Read(p) }

// Write behaves as [ThrottledWriter.Write] does, except that the parts of concurrent calls do not interleave.
func (t *ThrottledConn) Write(p []byte) (int, error) { return t.write(p) }

// ReadFrom behaves as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledConn) ReadFrom(r io.Reader) (int64, error) { return t.readFrom(r) }

// WriteTo behaves as [ThrottledReader.WriteTo] does.
func (t *ThrottledConn) WriteTo(w io.Writer) (int64, error) { return t.in.WriteTo(w) }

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
