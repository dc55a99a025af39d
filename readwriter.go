package throttle

import (
	"io"
	"net"
	"sync"

	"github.com/throttle/throttle/internal/interrupt"
)

// A ThrottledReadWriter is an io.ReadWriteCloser with a limit for each direction.
type ThrottledReadWriter struct {
	duplex
	closing  sync.Once
	closeErr error
}

// NewReadWriter returns rw with its reads limited by read and its writes by write. They may be the same limiter, or
// nil. It is for a duplex stream that is no net.Conn, such as an SSH channel or a pair of pipes; see [NewConn].
func NewReadWriter(rw io.ReadWriter, read, write Limiter, opts ...Option) *ThrottledReadWriter {
	t := new(ThrottledReadWriter)
	t.init(rw, read, write, opts)
	return t
}

// Close ends waiting and future calls in both directions with net.ErrClosed, and closes the stream if that is an
// io.Closer. It does so once; later calls return the same result.
func (t *ThrottledReadWriter) Close() error {
	t.closing.Do(func() { t.closeErr = t.close() })
	return t.closeErr
}

// A duplex is the two sides of one stream, in a ThrottledReadWriter or a ThrottledConn.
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

// Read behaves as [ThrottledReader.Read] does.
func (d *duplex) Read(p []byte) (int, error) { return d.in.Read(p) }

// WriteTo behaves as [ThrottledReader.WriteTo] does.
func (d *duplex) WriteTo(w io.Writer) (int64, error) { return d.in.WriteTo(w) }

// Write behaves as [ThrottledWriter.Write] does, except that the parts of concurrent calls do not interleave. A bare
// connection does not mix them either.
func (d *duplex) Write(p []byte) (int, error) {
	if !d.writeLock.TryLock() {
		ctx := d.out.canceler.Context()
		if err := d.writeLock.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
	}
	defer d.writeLock.Unlock()
	return d.out.Write(p)
}

// ReadFrom behaves as [ThrottledWriter.ReadFrom] does.
func (d *duplex) ReadFrom(r io.Reader) (int64, error) {
	c := d.out.copierFrom(r)
	c.write, c.writeLock = d.Write, &d.writeLock
	return c.run()
}

func (d *duplex) close() error {
	d.in.canceler.Close(net.ErrClosed)
	return d.out.Close()
}
