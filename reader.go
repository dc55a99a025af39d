package throttle

import "io"

// A ThrottledReader is an io.ReadCloser that reads no faster than its limiter allows.
type ThrottledReader struct {
	r    io.Reader
	flow flow
}

// NewReader returns a reader of r that is limited by lim. To keep Seek or ReadAt, use [NewReadSeeker] or
// [NewReaderAt].
func NewReader(r io.Reader, lim Limiter, opts ...Option) *ThrottledReader {
	t := &ThrottledReader{r: r}
	initFlow(&t.flow, reading, r, lim, newSettings(opts))
	return t
}

// Read makes one read from the source, usually of a chunk at most, and waits until it is paid for. If the wait is cut
// short, Read returns the bytes together with the error, and later callers of the limiter wait for them.
func (t *ThrottledReader) Read(p []byte) (int, error) { return t.flow.read(t.r, p, traits{}) }

// WriteTo copies the source to the end, and is what io.Copy calls. It spares copies as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledReader) WriteTo(w io.Writer) (int64, error) { return t.flow.writeTo(w, t.r) }

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
// A reader that is never closed leaks nothing.
func (t *ThrottledReader) Close() error { return closeFlow(&t.flow, t.r) }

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
type ThrottledReaderAt struct {
	r    io.ReaderAt
	flow flow
}

// NewReaderAt returns an io.ReaderAt of r that is limited by lim.
func NewReaderAt(r io.ReaderAt, lim Limiter, opts ...Option) *ThrottledReaderAt {
	t := &ThrottledReaderAt{r: r}
	initFlow(&t.flow, reading, r, lim, newSettings(opts))
	return t
}

// ReadAt fills p in parts, or returns an error that says why not. It is safe for concurrent use.
func (t *ThrottledReaderAt) ReadAt(p []byte, off int64) (total int, err error) {
	readAt := func(part []byte) (int, error) {
		n, err := t.r.ReadAt(part, off+int64(total))
		if err == nil && n < len(part) {
			err = io.ErrUnexpectedEOF
		}
		return n, err
	}
	for {
		n, watch, err := t.flow.readPart(readAt, p[total:], traits{})
		if watch.running() {
			t.flow.timing.observe(watch.call)
		}
		total += n
		if total == len(p) || err != nil {
			return total, err
		}
	}
}

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
func (t *ThrottledReaderAt) Close() error { return closeFlow(&t.flow, t.r) }
