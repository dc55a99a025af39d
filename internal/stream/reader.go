package stream

import (
	"cmp"
	"io"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// A Reader is the reading side of a wrapper.
type Reader struct {
	flow
	src io.Reader
}

// Init prepares r to read src under lim.
func (r *Reader) Init(src io.Reader, lim facts.Limiter, s Settings) {
	r.src = src
	initFlow(&r.flow, reading, src, lim, s)
}

// ReadPacket is Read with the given function in place of the source's Read.
func (r *Reader) ReadPacket(read func([]byte) (int, error), p []byte) (int, error) {
	n, _, err := r.readPart(read, p, traits{})
	return n, err
}

// Close ends the waits, and closes the source if it can be closed.
func (r *Reader) Close() error { return closeFlow(&r.flow, r.src) }

// Read makes one read from the source, and then pays for it. Paying first would let idle sources hold the budget.
func (r *Reader) Read(p []byte) (int, error) {
	ctx := r.stop.Context()
	ready := ctx.Live() && (r.counter.Ready(len(p)) || r.path.Ready(len(p)))
	if !ready || r.timing.hasLastRead.Load() {
		return r.readTimed(p, traits{})
	}
	n, readErr := r.src.Read(p)
	if n < 0 || n > len(p) {
		return 0, errBadCount
	}
	ctx = r.stop.Context() // a deadline may have passed and been moved meanwhile
	paid := ctx.Live() && (r.counter.TakeChunk(n) || r.path.Take(n))
	if !paid {
		return n, cmp.Or(readErr, r.pay(n, n))
	}
	return n, readErr
}

// readTimed is Read for a call that may have to wait, or to be cut. The traits are those of the consumer, if known.
func (r *Reader) readTimed(p []byte, to traits) (int, error) {
	r.timing.endRead(len(p) > r.chunk())
	n, watch, err := r.readPart(r.src.Read, p, to)
	if watch.running() {
		r.timing.returnRead(watch)
	}
	return n, err
}

// readPart reads into as much of p as one call may move, and pays. It times the call only if p is more than a chunk.
func (f *flow) readPart(read func([]byte) (int, error), p []byte, to traits) (n int, watch stopwatch, err error) {
	f.spendOpening(0)
	f.shaper.BeginWait()
	_, err = f.take(f.stop.Context(), 0) // waits out a pause and unpaid charges
	f.shaper.EndWait()
	if err != nil {
		return 0, watch, err
	}
	step, size := f.chunk(), len(p)
	var full bool
	if size > max(step, f.whole) {
		step = max(step, f.minCall(to))
		size, full = f.timing.part(size, max(step, f.whole), f.alignment(to))
		watch.start()
	}
	f.shaper.Before()
	n, readErr := read(p[:size])
	if n < 0 || n > size {
		return 0, stopwatch{}, errBadCount
	}
	f.shaper.After(n)
	if watch.running() {
		watch.call = callsize.Call{Bytes: n, Full: full && n == size, Busy: watch.lap()}
		f.timing.credit(watch.call, watch.call.Busy)
	}
	err = f.pay(n, step)
	watch.call.Waited = watch.lap()
	return n, watch, cmp.Or(readErr, err) // an interruption comes again on the next call; the source's error may not
}

// pay waits for n bytes that were read, in steps. If the wait is cut short, the limiter is charged the rest: a debt
// kept in the wrapper would vanish with it.
func (f *flow) pay(n, step int) error {
	f.shaper.BeginWait()
	defer f.shaper.EndWait()
	f.spendOpening(n)
	ctx := f.stop.Context()
	for n > 0 {
		granted, err := f.take(ctx, min(n, step))
		if err != nil {
			f.lim.Charge(n)
			return err
		}
		n -= granted
	}
	return nil
}
