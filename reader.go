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
// short, Read returns the bytes together with the error, and later callers of the limiter wait for them.
func (t *ThrottledReader) Read(p []byte) (int, error) {
	// The read comes first, because an idle source that had paid would hold the budget. While the limiter has bytes to
	// spare, a small one takes no lock and reads no clock.
	ctx := t.waits.Context()
	ready := ctx.Live() && (t.counter.Ready(len(p)) || t.path.Ready(len(p)))
	if !ready || t.timing.hasLastRead.Load() {
		return t.readTimed(p, traits{})
	}
	n, readErr := t.src.Read(p)
	if n < 0 || n > len(p) {
		return 0, errBadCount
	}
	ctx = t.waits.Context() // a deadline may have passed and been moved meanwhile
	paid := ctx.Live() && (t.counter.TakeChunk(n) || t.path.Take(n))
	if !paid {
		return n, cmp.Or(readErr, t.pay(n, n))
	}
	return n, readErr
}

// readTimed is Read for a call that may have to wait, or to be cut. The traits are those of the consumer, if known.
func (t *ThrottledReader) readTimed(p []byte, to traits) (int, error) {
	t.timing.endRead(len(p) > t.chunk())
	n, watch, err := t.readPart(t.src.Read, p, to)
	if watch.running() {
		t.timing.returnRead(watch)
	}
	return n, err
}

// readPart reads into as much of p as one call may move, and pays. It times the call only if p is more than a chunk.
func (s *side) readPart(read func([]byte) (int, error), p []byte, to traits) (n int, watch stopwatch, err error) {
	s.spendOpening(0)
	s.shaper.BeginWait()
	_, err = s.take(s.waits.Context(), 0) // waits out a pause and unpaid charges
	s.shaper.EndWait()
	if err != nil {
		return 0, watch, err
	}
	step, size := s.chunk(), len(p)
	var full bool
	if size > max(step, s.whole) {
		step = max(step, s.minCall(to))
		size, full = s.timing.part(size, max(step, s.whole), s.alignment(to))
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
		s.timing.credit(watch.call, watch.call.Busy)
	}
	err = s.pay(n, step)
	watch.call.Waited = watch.lap()
	return n, watch, cmp.Or(readErr, err) // an interruption comes again on the next call; the source's error may not
}

// pay waits for n bytes that were read, in steps. If the wait is cut short, the limiter is charged the rest: a debt
// kept in the wrapper would vanish with it.
func (s *side) pay(n, step int) error {
	s.shaper.BeginWait()
	defer s.shaper.EndWait()
	s.spendOpening(n)
	ctx := s.waits.Context()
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
	c.read = func(p []byte) (int, error) { return t.readTimed(p, c.to) }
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
func (t *ThrottledReadSeeker) Seek(offset int64, whence int) (int64, error) {
	return t.s.Seek(offset, whence)
}
