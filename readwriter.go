package throttle

import (
	"io"
	"net"
	"sync"

	"github.com/throttle/throttle/internal/interrupt"
)

// A ThrottledReadWriter is an io.ReadWriteCloser with a limit for each direction.
type ThrottledReadWriter struct {
	rw      io.ReadWriter
	in, out flow
	turn    interrupt.Mutex // held for one write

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

func (t *ThrottledReadWriter) init(rw io.ReadWriter, read, write Limiter, opts []Option) {
	t.rw = rw
	t.turn.Init()
	settings := newSettings(opts)
	initFlow(&t.in, reading, rw, read, settings)
	initFlow(&t.out, writing, rw, write, settings)
}

func (t *ThrottledReadWriter) flow(d direction) *flow {
	if d == reading {
		return &t.in
	}
	return &t.out
}

// Read behaves as [ThrottledReader.Read] does.
func (t *ThrottledReadWriter) Read(p []byte) (int, error) { return t.in.read(t.rw, p, traits{}) }

// Write behaves as [ThrottledWriter.Write] does, except that concurrent calls take turns.
func (t *ThrottledReadWriter) Write(p []byte) (int, error) {
	ctx := t.out.stop.Context()
	if !t.turn.TryLock() {
		if err := t.turn.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
	}
	defer t.turn.Unlock()
	return t.out.write(ctx, t.rw, p)
}

// ReadFrom behaves as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledReadWriter) ReadFrom(r io.Reader) (int64, error) {
	return t.out.readFrom(t.rw, r, t.Write, &t.turn)
}

// WriteTo behaves as [ThrottledReader.WriteTo] does.
func (t *ThrottledReadWriter) WriteTo(w io.Writer) (int64, error) { return t.in.writeTo(w, t.rw) }

// Close ends waiting and future calls in both directions with net.ErrClosed, and closes the stream if that is an
// io.Closer. It does so once; later calls return the same result.
func (t *ThrottledReadWriter) Close() error {
	t.closing.Do(func() { t.closeErr = t.close() })
	return t.closeErr
}

func (t *ThrottledReadWriter) close() error {
	t.in.stop.Close(net.ErrClosed)
	return closeFlow(&t.out, t.rw)
}
