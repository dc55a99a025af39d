package throttle

import (
	"cmp"
	"io"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/interrupt"
)

// write passes p on to w once it is paid for.
func (f *flow) write(ctx *interrupt.Context, w io.Writer, p []byte) (int, error) {
	paid := ctx.Live() && (f.counter.TakeChunk(len(p)) || f.path.Take(len(p)))
	if !paid {
		return f.writeParts(ctx, w, p)
	}
	n, err := w.Write(p)
	if n != len(p) {
		return f.refundShort(n, len(p), err)
	}
	return n, err
}

// refundShort refunds what a write of size bytes left unwritten, and returns the result of shortWrite.
func (f *flow) refundShort(n, size int, err error) (int, error) {
	n, err = shortWrite(n, size, err)
	f.lim.Refund(size - n)
	return n, err
}

// writeParts passes p on to w in parts, each after it is paid for.
func (f *flow) writeParts(ctx *interrupt.Context, w io.Writer, p []byte) (written int, err error) {
	for {
		if f.shaper != nil && len(p) > 0 {
			f.awaitRoom(ctx)
		}
		granted, watch, err := f.prepay(ctx, len(p)-written, f.traits)
		if err != nil {
			return written, err
		}
		f.shaper.Before()
		n, err := w.Write(p[written : written+granted])
		f.shaper.After(granted)
		f.timing.endWrite(watch)
		if n != granted {
			n, err = f.refundShort(n, granted, err)
		}
		written += n
		if written == len(p) || err != nil {
			return written, err
		}
	}
}

// awaitRoom waits until a shaped socket has room for a write, unless ctx has ended.
func (f *flow) awaitRoom(ctx *interrupt.Context) {
	// Count first. Then either closeFlow sees this write, or this write sees that ctx has ended.
	f.awaitingRoom.Add(1)
	defer f.awaitingRoom.Add(-1)
	if ctx.Err() == nil {
		f.shaper.AwaitRoom()
	}
}

// prepay waits for the bytes of the next write, out of n, to a stream with the traits to. It times the write only if n
// is more than a chunk.
func (f *flow) prepay(ctx *interrupt.Context, n int, to traits) (got int, watch stopwatch, err error) {
	if to.datagrams {
		return n, watch, collect(f.lim.Limiter, n, func(left int) (int, error) { return f.take(ctx, min(left, f.chunk())) })
	}
	if n > f.chunk() && !to.socket {
		watch.start()
	}
	var sendBy time.Time
	var full bool
	for {
		// The sizes are worked out for each grant, so that a cut in the rate also cuts a write that is being collected.
		chunk := f.chunk()
		least := f.minCall(to)
		step := max(chunk, least)
		size := min(n, step)
		if watch.running() {
			size, full = f.timing.part(n, step)
		}
		if size > step {
			least = size
		}
		if got > 0 && (got >= min(size, least) || f.deadlineIsNear(&sendBy)) {
			break
		}
		granted, err := f.take(ctx, min(step, size-got))
		if err != nil {
			f.lim.Refund(got)
			return 0, stopwatch{}, err
		}
		got += granted
		if got >= min(n, least) {
			break
		}
	}
	watch.call = callsize.Call{Bytes: got, Full: full, Waited: watch.lap()}
	return got, watch, nil
}

// deadlineIsNear reports whether a write should go with what it has collected. It allows half of the time that was left
// when it was first asked, and keeps that moment in sendBy. Without it, a caller that retries on short deadlines would
// never get a byte through.
func (f *flow) deadlineIsNear(sendBy *time.Time) bool {
	deadline := f.stop.Deadline()
	if deadline.IsZero() {
		return false
	}
	now := clock.Now()
	if sendBy.IsZero() {
		*sendBy = now.Add(deadline.Sub(now) / 2)
	}
	return !now.Before(*sendBy)
}

// shortWrite returns the count and the error for a write of size bytes that reported another count, n.
func shortWrite(n, size int, err error) (int, error) {
	if n < 0 || n > size {
		return 0, cmp.Or(err, errBadCount)
	}
	return n, cmp.Or(err, io.ErrShortWrite)
}
