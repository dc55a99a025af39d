package throttle

import (
	"io"

	"github.com/throttle/throttle/internal/buffer"
	"github.com/throttle/throttle/internal/zerocopy"
)

// A handOver is the part of a copy that the kernel moves, by sendfile, splice or copy_file_range.
type handOver struct {
	*copier
	sink   *zerocopy.Sink
	source *zerocopy.Source
	ready  int // what the source held at the last look
}

// findHandOver returns nil unless the kernel can move bytes between the streams of c.
func findHandOver(c *copier) *handOver {
	sink := findSink(c.dst)
	if sink == nil {
		return nil
	}
	source := zerocopy.Find(c.src)
	if source == nil {
		return nil
	}
	return &handOver{copier: c, sink: sink, source: source}
}

// findSink is zerocopy.FindSink that also sees through this package's wrappers.
func findSink(w io.Writer) *zerocopy.Sink {
	switch w := w.(type) {
	case *ThrottledWriter:
		return w.flow.sink(w, w.w)
	case *ThrottledReadWriter:
		return w.out.sink(w, w.rw)
	case *ThrottledConn:
		return w.rw.out.sink(w, w.c)
	}
	return zerocopy.FindSink(w)
}

// sink returns a wrapper as a Sink, if its stream is one. It takes a chunk at a time, because a faster limiter that
// handed it more would not see its own context end until all of that was written.
func (f *flow) sink(wrapper io.ReaderFrom, stream io.Writer) *zerocopy.Sink {
	inner := findSink(stream)
	if inner == nil {
		return nil
	}
	return &zerocopy.Sink{ReaderFrom: wrapper, Most: func() int { return min(f.timing.size(f.chunk()), inner.Most()) }}
}

// worthwhile reports whether enough can go at once. Less than a small buffer is as cheap to copy.
func (h *handOver) worthwhile() bool {
	most := h.sink.Most()
	if min(h.flow.chunk(), most) < buffer.Small {
		return false
	}
	h.ready = min(h.source.Len(), most)
	return h.ready >= buffer.Small
}

// moveReady moves what the source holds ready. Those bytes cannot keep it waiting, so it pays first. An idle source
// thus never holds a grant.
func (h *handOver) moveReady() (total int64, err error) {
	for {
		moved, err := h.move()
		total += moved
		if err != nil || moved == 0 || !h.worthwhile() {
			return total, err
		}
	}
}

func (h *handOver) move() (int64, error) {
	ctx := h.flow.stop.Context()
	if h.turn != nil {
		if err := h.turn.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
		defer h.turn.Unlock()
	}
	if ctx.Err() == nil {
		h.flow.shaper.AwaitRoom()
		h.otherEnd.AwaitRoom()
	}
	granted, watch, err := h.flow.prepay(ctx, h.ready, h.to)
	if err != nil {
		return 0, err
	}
	part := io.LimitedReader{R: h.source.Reader, N: int64(granted)}
	h.flow.shaper.Before()
	h.otherEnd.Before()
	moved, err := h.sink.ReadFrom(&part)
	h.flow.shaper.After(int(moved))
	h.otherEnd.After(int(moved))
	h.flow.timing.endWrite(watch)
	h.source.Consumed(int64(granted) - part.N)
	h.flow.lim.Refund(granted - int(moved))
	return moved, err
}
