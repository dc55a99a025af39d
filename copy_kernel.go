package throttle

import (
	"io"

	"github.com/throttle/throttle/internal/sys"
)

// A zeroCopy is the part of a copy that the kernel moves, by sendfile, splice or copy_file_range.
type zeroCopy struct {
	*copier
	sink   *sys.Sink
	source *sys.Source
	ready  int // what the source held at the last look
}

// findZeroCopy returns nil unless the kernel can move bytes between the streams of c.
func findZeroCopy(c *copier) *zeroCopy {
	sink := findSink(c.dst)
	if sink == nil {
		return nil
	}
	source := sys.FindSource(c.src)
	if source == nil {
		return nil
	}
	return &zeroCopy{copier: c, sink: sink, source: source}
}

// findSink is sys.FindSink that also sees through our wrappers. One of those takes a chunk at a time, because a
// faster limiter that handed it more would not see its own context end until all of that was written.
func findSink(dst io.Writer) *sys.Sink {
	_, w := wrappersIn(dst)
	if w == nil {
		return sys.FindSink(dst)
	}
	inner := findSink(w.dst)
	if inner == nil {
		return nil
	}
	return &sys.Sink{ReaderFrom: w, Most: func() int { return min(w.timing.size(w.chunk()), inner.Most()) }}
}

// worthwhile updates z.ready, and reports whether enough can go at once. Less than a small buffer is as cheap to copy.
func (z *zeroCopy) worthwhile() bool {
	most := z.sink.Most()
	if min(z.side.chunk(), most) < smallBuffer {
		return false
	}
	z.ready = min(z.source.Len(), most)
	return z.ready >= smallBuffer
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
	ctx := z.side.canceler.Context()
	if z.writeLock != nil {
		if err := z.writeLock.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
		defer z.writeLock.Unlock()
	}
	z.side.shaper.AwaitRoom(ctx)
	z.otherEnd.AwaitRoom(ctx)
	z.side.beginPayment(z.ready)
	z.otherEnd.BeginWait()
	granted, watch, err := z.side.prepay(ctx, z.ready, z.to)
	z.side.endPayment()
	z.otherEnd.EndWait()
	if err != nil {
		return 0, err
	}
	part := io.LimitedReader{R: z.source.Reader, N: int64(granted)}
	z.side.shaper.BeforeWrite(ctx, granted)
	z.otherEnd.BeforeWrite(ctx, granted)
	moved, err := z.sink.ReadFrom(&part)
	z.side.shaper.After(int(moved))
	z.otherEnd.After(int(moved))
	z.side.timing.endWrite(watch)
	z.source.Consumed(int64(granted) - part.N)
	z.side.lim.Refund(granted - int(moved))
	return moved, err
}
