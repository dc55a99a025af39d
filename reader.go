package throttle

import (
	"cmp"
	"io"

	"github.com/throttle/throttle/internal/callsize"
)

// A ThrottledReader is an io.ReadCloser that reads no faster than its limiter allows.
type ThrottledReader struct {
	side
	src io.Reader
}

// NewReader returns a reader of r that is limited by lim. To keep Seek or ReadAt, use [NewReadSeeker] or
// [NewReaderAt].
func NewReader(r io.Reader, lim Limiter, opts ...Option) *ThrottledReader {
	t := &ThrottledReader{src: r}
	initSide(&t.side, reading, r, lim, newSettings(opts))
	return t
}

// Read makes one read from the source, usually of a chunk at most, and waits until it is paid for. If the wait is cut
// short, Read returns the bytes together with the error. Those that are unpaid are charged, so later callers wait for them.
func (t *ThrottledReader) Read(p []byte) (int, error) {
	// It reads first and pays after, because a source may be idle for long, and bytes paid in advance would be lost to
	// other streams meanwhile. While the limiter has bytes to spare, a small read takes no lock and reads no clock.
	ctx := t.canceler.Context()
	ready := ctx.Live() && (t.counter.MayRead(len(p)) || t.path.MayRead(len(p)))
	if !ready || t.timing.hasLastRead.Load() {
		return t.readSlow(p, traits{})
	}
	n, readErr := t.src.Read(p)
	if n < 0 || n > len(p) {
		return 0, errBadCount
	}
	ctx = t.canceler.Context() // a deadline may have passed and been moved meanwhile
	paid := ctx.Live() && (t.counter.TryTakeChunk(n) || t.path.TryTake(n))
	if !paid {
		return n, cmp.Or(readErr, t.pay(n, n))
	}
	return n, readErr
}

// readSlow is Read for a call that may have to wait, or to be cut. The traits are those of the consumer, if known.
func (t *ThrottledReader) readSlow(p []byte, to traits) (int, error) {
	t.timing.endRead(len(p) > t.chunk())
	n, watch, err := t.readPart(t.src.Read, p, to)
	if watch.running() {
		t.timing.returnRead(watch)
	}
	return n, err
}

// readPart reads into as much of p as one call may move, and pays. It times the call only if p is more than a chunk.
func (s *side) readPart(read func([]byte) (int, error), p []byte, to traits) (n int, watch stopwatch, err error) {
	if _, err := s.take(s.canceler.Context(), 0); err != nil { // waits out a pause and unpaid charges
		return 0, watch, err
	}
	step, size := s.chunk(), len(p)
	var full bool
	if size > max(step, s.maxMessage) {
		step = max(step, s.leastCall(to))
		size, full = s.timing.part(size, max(step, s.maxMessage), s.alignment(to))
		watch.start()
	}
	s.shaper.Before()
	n, readErr := read(p[:size])
	if n < 0 || n > size {
		return 0, stopwatch{}, errBadCount
	}
	s.shaper.After(n)
	if watch.running() {
		watch.call = callsize.Call{Bytes: n, Full: full && n == size, Busy: watch.lap()}
		s.timing.restoreOverflow(watch.call, watch.call.Busy)
	}
	err = s.pay(n, step)
	watch.call.Waited = watch.lap()
	return n, watch, cmp.Or(readErr, err) // an interruption comes again on the next call; the source's error may not
}

// pay waits for n bytes that were read, in steps. If the wait is cut short, the limiter is charged the rest: a debt
// kept in the wrapper would vanish with it.
func (s *side) pay(n, step int) error {
	s.beginPayment(n)
	defer s.endPayment()
	ctx := s.canceler.Context()
	for n > 0 {
		granted, err := s.take(ctx, min(n, step))
		if err != nil {
			s.lim.Charge(n)
			return err
		}
		n -= granted
	}
	return nil
}

// WriteTo copies the source to the end, and is what io.Copy calls. It spares copies as [ThrottledWriter.ReadFrom] does.
func (t *ThrottledReader) WriteTo(w io.Writer) (int64, error) {
	c := copier{side: &t.side, dst: w, src: t.src, write: w.Write, from: t.traits, to: traitsOf(w)}
	c.read = func(p []byte) (int, error) { return t.readSlow(p, c.to) }
	c.otherEnd = newShaper(c.side, writing, w)
	return c.run()
}

// Close ends waiting and future reads with net.ErrClosed, and closes the source if that is an io.Closer.
// A reader that is never closed leaks nothing.
func (t *ThrottledReader) Close() error { return closeSide(&t.side, t.src) }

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
//
// If the source has no Close, Seek undoes that of the wrapper. net/http closes the body of a request, and a caller that
// could rewind the bare source to send it again can then do so too.
func (t *ThrottledReadSeeker) Seek(offset int64, whence int) (int64, error) {
	if _, closes := t.s.(io.Closer); !closes {
		t.canceler.Reopen()
	}
	return t.s.Seek(offset, whence)
}
