package stream

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// A plan is the size of the next write.
type plan struct {
	least, most int  // it is made once it has least
	step        int  // the most to ask of the limiter at once
	full        bool // as in callsize.Call
}

// plan decides the size of the next write, out of n bytes, to a stream with the traits to. Only a timed write can grow.
func (f *flow) plan(n int, to traits, timed bool) plan {
	least, align := f.minCall(to), f.alignment(to)
	p := plan{step: alignDown(max(f.chunk(), least), align)}
	p.most = min(n, p.step)
	if timed {
		p.most, p.full = f.timing.part(n, p.step, align)
	}
	p.least = min(least, p.most)
	if grown := p.most > p.step; grown || align > 0 {
		p.least = p.most
	}
	return p
}

// prepay waits for the bytes of the next write, out of n, to a stream with the traits to. It times the write only if n
// is more than a chunk.
func (f *flow) prepay(ctx *interrupt.Context, n int, to traits) (got int, watch stopwatch, err error) {
	if to.datagrams() {
		return n, watch, f.prepayAll(ctx, n)
	}
	p := plan{least: n, most: n, step: n} // enough for a write that fits in a chunk, unless its grant falls short
	if n > f.chunk() {
		if !to.socket {
			watch.start()
		}
		p = f.plan(n, to, watch.running())
	}
	var sendBy time.Time
	for enough := false; !enough; {
		granted, err := f.take(ctx, min(p.step, p.most-got))
		if err != nil {
			f.lim.Refund(got)
			return 0, stopwatch{}, err
		}
		got += granted
		if got < p.least {
			// A small write has no real plan yet, and for any write the rate may have been cut during the wait.
			p = f.plan(n, to, watch.running())
		}
		enough = got >= p.least || got >= f.alignment(to) && f.deadlineIsNear(&sendBy)
	}
	if aligned := alignDown(got, f.alignment(to)); got < n && aligned < got {
		f.lim.Refund(got - aligned)
		got = aligned
	}
	watch.call = callsize.Call{Bytes: got, Full: p.full, Waited: watch.lap()}
	return got, watch, nil
}

// prepayAll waits for all n bytes, a chunk at a time.
func (f *flow) prepayAll(ctx *interrupt.Context, n int) error {
	return facts.Collect(f.lim.Limiter, n, func(left int) (int, error) { return f.take(ctx, min(left, f.chunk())) })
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
