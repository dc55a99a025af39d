package throttle

import (
	"io"

	"github.com/throttle/throttle/internal/stream"
)

// A ThrottledWriter is an io.WriteCloser that writes no faster than its limiter allows.
type ThrottledWriter struct{ out stream.Writer }

// NewWriter returns a writer to w that is limited by lim.
func NewWriter(w io.Writer, lim Limiter, opts ...Option) *ThrottledWriter {
	t := new(ThrottledWriter)
	t.out.Init(w, lim, newSettings(opts))
	return t
}

// Write passes p on in parts, each after it is paid for, or as one whole datagram. It buffers nothing, and returns
// how much was really written. The parts of concurrent calls may interleave; on a [ThrottledConn] they do not.
func (t *ThrottledWriter) Write(p []byte) (int, error) { return t.out.Write(p) }

// ReadFrom copies r to the end, and is what io.Copy calls. The kernel moves the bytes by itself if they come from a
// regular file or, on Linux, a TCP connection, also inside an io.LimitedReader, and go to a regular file, a TCP
// connection or the HTTP/1 ResponseWriter of net/http. No other destination's ReadFrom is called.
func (t *ThrottledWriter) ReadFrom(r io.Reader) (int64, error) { return t.out.ReadFrom(r) }

// Close ends waiting and future writes with net.ErrClosed, and closes the destination if that is an io.Closer.
// A writer that is never closed leaks nothing.
func (t *ThrottledWriter) Close() error { return t.out.Close() }
