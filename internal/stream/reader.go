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

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) { return r.read(r.src, p, traits{}) }

// ReadPacket is Read with the given function in place of the source's Read.
func (r *Reader) ReadPacket(read func([]byte) (int, error), p []byte) (int, error) {
	n, _, err := r.readPart(read, p, traits{})
	return n, err
}

// Close ends the waits, and closes the source if it can be closed.
func (r *Reader) Close() error { return closeFlow(&r.flow, r.src) }

// read makes one read from r, and then pays for it. Paying first would let idle sources hold the budget. The traits
// are those of the consumer, where it is known.
func (f *flow) read(r io.Reader, p []byte, to traits) (int, error) {
	ctx := f.stop.Context()
	ready := ctx.Live() && (f.counter.Ready(len(p)) || f.path.Ready(len(p)))
	if !ready || f.timing.hasLastRead.Load() {
		return f.readTimed(r, p, to)
	}
	n, readErr := r.Read(p)
	if n < 0 || n > len(p) {
		return 0, errBadCount
	}
	ctx = f.stop.Context() // a deadline may have passed and been moved meanwhile
	paid := ctx.Live() && (f.counter.TakeChunk(n) || f.path.Take(n))
	if !paid {
		return n, cmp.Or(readErr, f.pay(n, n))
	}
	return n, readErr
}

// readTimed is read for a call that may have to wait, or to be cut.
func (f *flow) readTimed(r io.Reader, p []byte, to traits) (int, error) {
	f.timing.endRead(len(p) > f.chunk())
	n, watch, err := f.readPart(r.Read, p, to)
	if watch.running() {
		f.timing.returnRead(watch)
	}
	return n, err
}

// readPart reads into as much of p as one call may move, and pays. It times the call only if p is more than a chunk.
func (f *flow) readPart(read func([]byte) (int, error), p []byte, to traits) (n int, watch stopwatch, err error) {
	if _, err := f.take(f.stop.Context(), 0); err != nil { // waits out a pause and unpaid charges
		return 0, watch, err
	}
	step, size := f.chunk(), len(p)
	var full bool
	if size > step && !f.datagrams {
		step = max(step, f.minCall(to))
		size, full = f.timing.part(size, step)
		watch.start()
	}
	f.shaper.Before()
	n, readErr := read(p[:size])
	if n < 0 || n > size {
		return 0, stopwatch{}, errBadCount
	}
	f.shaper.After(n)
	busy := watch.lap()
	err = f.pay(n, step)
	watch.call = callsize.Call{Bytes: n, Full: full && n == size, Busy: busy, Waited: watch.lap()}
	return n, watch, cmp.Or(readErr, err) // an interruption comes again on the next call; the source's error may not
}

// pay waits for n bytes that were read, in steps. If the wait is cut short, the limiter is charged the rest: a debt
// kept in the wrapper would vanish with it.
func (f *flow) pay(n, step int) error {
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
