package throttle

import "io"

// A ThrottledReaderAt is an io.ReaderAt that reads no faster than its limiter allows. Pass it to io.NewSectionReader
// for a value that has Read, Seek and ReadAt.
type ThrottledReaderAt struct {
	side
	src io.ReaderAt
}

// NewReaderAt returns an io.ReaderAt of r that is limited by lim.
func NewReaderAt(r io.ReaderAt, lim Limiter, opts ...Option) *ThrottledReaderAt {
	t := &ThrottledReaderAt{src: r}
	initSide(&t.side, reading, r, lim, newSettings(opts))
	return t
}

// ReadAt fills p in parts, or returns an error that says why not. It is safe for concurrent use.
func (t *ThrottledReaderAt) ReadAt(p []byte, off int64) (total int, err error) {
	readAt := func(part []byte) (int, error) {
		n, err := t.src.ReadAt(part, off+int64(total))
		if err == nil && n < len(part) {
			err = io.ErrUnexpectedEOF
		}
		return n, err
	}
	for {
		n, watch, err := t.readPart(readAt, p[total:], traits{})
		if watch.running() {
			t.timing.observe(watch.call)
		}
		total += n
		if total == len(p) || err != nil {
			return total, err
		}
	}
}

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
func (t *ThrottledReaderAt) Close() error { return closeSide(&t.side, t.src) }

// A ThrottledWriterAt is an io.WriterAt that writes no faster than its limiter allows, for a download in parallel parts.
type ThrottledWriterAt struct {
	side
	dst io.WriterAt
}

// NewWriterAt returns an io.WriterAt to w that is limited by lim.
func NewWriterAt(w io.WriterAt, lim Limiter, opts ...Option) *ThrottledWriterAt {
	t := &ThrottledWriterAt{dst: w}
	initSide(&t.side, writing, w, lim, newSettings(opts))
	return t
}

// WriteAt passes p on in parts, each after it is paid for, and returns how much was really written. It is safe for
// concurrent use.
func (t *ThrottledWriterAt) WriteAt(p []byte, off int64) (int, error) {
	return t.writeParts(t.canceler.Context(), io.NewOffsetWriter(t.dst, off), p)
}

// Close ends waiting and future writes with net.ErrClosed, and closes the destination if that is an io.Closer.
func (t *ThrottledWriterAt) Close() error { return closeSide(&t.side, t.dst) }
