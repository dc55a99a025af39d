package throttle

import (
	"io"

	"github.com/throttle/throttle/internal/stream"
)

// A ThrottledReader is an io.ReadCloser that reads no faster than its limiter allows.
type ThrottledReader struct{ in stream.Reader }

// NewReader returns a reader of r that is limited by lim. To keep Seek or ReadAt, use [NewReadSeeker] or
// [NewReaderAt].
func NewReader(r io.Reader, lim Limiter, opts ...Option) *ThrottledReader {
	t := new(ThrottledReader)
	t.in.Init(r, lim, newSettings(opts))
	return t
}

// Read makes one read from the source, usually of a chunk at most, and waits until it is paid for. If the wait is cut
// short, Read returns the bytes together with the error, and later callers of the limiter wait for them.
func (t *ThrottledReader) Read(p []byte) (int, error) { return t.in.Read(p) }

// WriteTo copies the source to the end, and is what io.Copy calls. It spares copies as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledReader) WriteTo(w io.Writer) (int64, error) { return t.in.WriteTo(w) }

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
// A reader that is never closed leaks nothing.
func (t *ThrottledReader) Close() error { return t.in.Close() }

// A ThrottledReadSeeker is a [ThrottledReader] that can seek.
type ThrottledReadSeeker struct {
	*ThrottledReader
	s io.Seeker
}

// NewReadSeeker is [NewReader] for a source that must stay seekable.
func NewReadSeeker(r io.ReadSeeker, lim Limiter, opts ...Option) *ThrottledReadSeeker {
	return &ThrottledReadSeeker{NewReader(r, lim, opts...), r}
}

// Seek seeks in the source. It costs nothing, but bytes that are read again are paid for again.
func (t *ThrottledReadSeeker) Seek(offset int64, whence int) (int64, error) {
	return t.s.Seek(offset, whence)
}

// A ThrottledReaderAt is an io.ReaderAt that reads no faster than its limiter allows. Pass it to io.NewSectionReader
// for a value that has Read, Seek and ReadAt.
type ThrottledReaderAt struct{ in stream.ReaderAt }

// NewReaderAt returns an io.ReaderAt of r that is limited by lim.
func NewReaderAt(r io.ReaderAt, lim Limiter, opts ...Option) *ThrottledReaderAt {
	t := new(ThrottledReaderAt)
	t.in.Init(r, lim, newSettings(opts))
	return t
}

// ReadAt fills p in parts, or returns an error that says why not. It is safe for concurrent use.
func (t *ThrottledReaderAt) ReadAt(p []byte, off int64) (total int, err error) {
	return t.in.ReadAt(p, off)
}

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
func (t *ThrottledReaderAt) Close() error { return t.in.Close() }
