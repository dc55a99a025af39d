package stream

import (
	"io"

	"github.com/throttle/throttle/internal/buffer"
	"github.com/throttle/throttle/internal/zerocopy"
)

// A zeroCopy is the part of a copy that the kernel moves, by sendfile, splice or copy_file_range.
type zeroCopy struct {
	*copier
	sink   *zerocopy.Sink
	source *zerocopy.Source
	ready  int // what the source held at the last look
}

// findZeroCopy returns nil unless the kernel can move bytes between the streams of c.
func findZeroCopy(c *copier) *zeroCopy {
	sink := findSink(c.dst)
	if sink == nil {
		return nil
	}
	source := zerocopy.Find(c.src)
	if source == nil {
		return nil
	}
	return &zeroCopy{copier: c, sink: sink, source: source}
}

// findSink is zerocopy.FindSink that also sees through our wrappers. One of those takes a chunk at a time, because a
// faster limiter that handed it more would not see its own context end until all of that was written.
func findSink(dst io.Writer) *zerocopy.Sink {
	_, w := SidesOf(dst)
	if w == nil {
		return zerocopy.FindSink(dst)
	}
	inner := findSink(w.dst)
	if inner == nil {
		return nil
	}
	return &zerocopy.Sink{ReaderFrom: w, Most: func() int { return min(w.timing.size(w.chunk()), inner.Most()) }}
}

// worthwhile updates z.ready, and reports whether enough can go at once. Less than a small buffer is as cheap to copy.
func (z *zeroCopy) worthwhile() bool {
	most := z.sink.Most()
	if min(z.flow.chunk(), most) < buffer.Small {
		return false
	}
	z.ready = min(z.source.Len(), most)
	return z.ready >= buffer.Small
}

// moveReady moves what the source holds ready. Those bytes cannot keep it waiting, so it pays first. An idle source
// thus never holds a grant.
func (z *zeroCopy) moveReady() (total int64, err error) {
	for {
		moved, err := z.move()
		total += moved
		if err != nil || moved == 0 || !z.worthwhile() {
			return total, err
		}
	}
}

func (z *zeroCopy) move() (int64, error) {
	ctx := z.flow.stop.Context()
	if z.turn != nil {
		if err := z.turn.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
		defer z.turn.Unlock()
	}
	z.flow.shaper.AwaitRoom(ctx)
	z.otherEnd.AwaitRoom(ctx)
	z.flow.spendOpening(z.ready)
	z.flow.shaper.BeginWait()
	z.otherEnd.BeginWait()
	granted, watch, err := z.flow.prepay(ctx, z.ready, z.to)
	z.flow.shaper.EndWait()
	z.otherEnd.EndWait()
	if err != nil {
		return 0, err
	}
	part := io.LimitedReader{R: z.source.Reader, N: int64(granted)}
	z.flow.shaper.BeforeWrite(ctx, granted)
	z.otherEnd.BeforeWrite(ctx, granted)
	moved, err := z.sink.ReadFrom(&part)
	z.flow.shaper.After(int(moved))
	z.otherEnd.After(int(moved))
	z.flow.timing.endWrite(watch)
	z.source.Consumed(int64(granted) - part.N)
	z.flow.lim.Refund(granted - int(moved))
	return moved, err
}
