package throttle

import (
	"io"
	"sync"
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

// Read behaves as [ThrottledReader.Read] does.
func (t *ThrottledReadWriter) Read(p []byte) (int, error) { return t.in.Read(p) }

// Write behaves as [ThrottledConn.Write] does.
func (t *ThrottledReadWriter) Write(p []byte) (int, error) { return t.write(p) }

// ReadFrom behaves as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledReadWriter) ReadFrom(r io.Reader) (int64, error) { return t.readFrom(r) }

// WriteTo behaves as [ThrottledReader.WriteTo] does.
func (t *ThrottledReadWriter) WriteTo(w io.Writer) (int64, error) { return t.in.WriteTo(w) }

// Close ends waiting and future calls in both directions with net.ErrClosed, and closes the stream if that is an
// io.Closer. It does so once; later calls return the same result.
func (t *ThrottledReadWriter) Close() error {
	t.closing.Do(func() { t.closeErr = t.close() })
	return t.closeErr
}
