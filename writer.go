package throttle

import (
	"cmp"
	"io"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// A ThrottledWriter is an io.WriteCloser that writes no faster than its limiter allows.
type ThrottledWriter struct {
	side
	dst io.Writer
}

// NewWriter returns a writer to w that is limited by lim.
func NewWriter(w io.Writer, lim Limiter, opts ...Option) *ThrottledWriter {
	t := &ThrottledWriter{dst: w}
	initSide(&t.side, writing, w, lim, newSettings(opts))
	return t
}

// Write passes p on in parts, each after it is paid for, or as one whole datagram. It buffers nothing, and returns
// how much was really written. The parts of concurrent calls may interleave; on a [ThrottledConn] they do not.
func (t *ThrottledWriter) Write(p []byte) (int, error) {
	// While the limiter has bytes to spare, a small write takes no lock and reads no clock.
	ctx := t.waits.Context()
	paid := ctx.Live() && (t.counter.TakeChunk(len(p)) || t.path.Take(len(p)))
	if !paid {
		return t.writeParts(ctx, t.dst, p)
	}
	n, err := t.dst.Write(p)
	if n != len(p) {
		return t.refundShort(n, len(p), err)
	}
	return n, err
}

// writeParts passes p on to w in parts, each after it is paid for.
func (s *side) writeParts(ctx *interrupt.Context, w io.Writer, p []byte) (written int, err error) {
	s.spendOpening(len(p))
	to := s.traits
	if len(p) > to.whole {
		to.whole = 0 // it is no message, so its last part is none either
	}
	for {
		if s.shaper != nil && len(p) > 0 {
			s.awaitRoom(ctx)
		}
		granted, watch, err := s.prepay(ctx, len(p)-written, to)
		if err != nil {
			return written, err
		}
		s.shaper.BeforeWrite(ctx, granted)
		n, err := w.Write(p[written : written+granted])
		s.shaper.After(granted)
		s.timing.endWrite(watch)
		if n != granted {
			n, err = s.refundShort(n, granted, err)
		}
		written += n
		if written == len(p) || err != nil {
			return written, err
		}
	}
}

// prepay waits for the bytes of the next write, out of n, to a stream with the traits to. It times the write only if n
// is more than a chunk.
func (s *side) prepay(ctx *interrupt.Context, n int, to traits) (got int, watch stopwatch, err error) {
	if to.datagrams() {
		return n, watch, s.prepayAll(ctx, n)
	}
	p := plan{least: n, most: n, step: n} // enough for a write that fits in a chunk, unless its grant falls short
	if n > s.chunk() {
		if !to.socket {
			watch.start()
		}
		p = s.plan(n, to, watch.running())
	}
	var sendBy time.Time
	for enough := false; !enough; {
		granted, err := s.take(ctx, min(p.step, p.most-got))
		if err != nil {
			s.lim.Refund(got)
			return 0, stopwatch{}, err
		}
		got += granted
		if got < p.least {
			// A small write has no real plan yet, and for any write the rate may have been cut during the wait.
			p = s.plan(n, to, watch.running())
		}
		enough = got >= p.least || got >= s.alignment(to) && s.deadlineIsNear(&sendBy)
	}
	if aligned := alignDown(got, s.alignment(to)); got < n && aligned < got {
		s.lim.Refund(got - aligned)
		got = aligned
	}
	watch.call = callsize.Call{Bytes: got, Full: p.full, Waited: watch.lap()}
	return got, watch, nil
}

// prepayAll waits for all n bytes, a chunk at a time.
func (s *side) prepayAll(ctx *interrupt.Context, n int) error {
	return facts.Collect(s.lim.Limiter, n, func(left int) (int, error) { return s.take(ctx, min(left, s.chunk())) })
}

// deadlineIsNear reports whether a write should go with what it has collected. It allows half of the time that was left
// when it was first asked, and keeps that moment in sendBy. Without it, a caller that retries on short deadlines would
// never get a byte through.
func (s *side) deadlineIsNear(sendBy *time.Time) bool {
	deadline := s.waits.Deadline()
	if deadline.IsZero() {
		return false
	}
	now := clock.Now()
	if sendBy.IsZero() {
		*sendBy = now.Add(deadline.Sub(now) / 2)
	}
	return !now.Before(*sendBy)
}

// A plan is the size of the next write.
type plan struct {
	least, most int  // it is made once it has least
	step        int  // the most to ask of the limiter at once
	full        bool // as in callsize.Call
}

// plan decides the size of the next write, out of n bytes, to a stream with the traits to. Only a timed write can grow.
func (s *side) plan(n int, to traits, timed bool) plan {
	least, align := s.minCall(to), s.alignment(to)
	p := plan{step: alignDown(max(s.chunk(), least), align)}
	p.most = min(n, p.step)
	if timed {
		p.most, p.full = s.timing.part(n, p.step, align)
	}
	p.least = min(least, p.most)
	if grown := p.most > p.step; grown || align > 0 {
		p.least = p.most
	}
	return p
}

// refundShort refunds what a write of size bytes left unwritten, and returns the result of shortWrite.
func (s *side) refundShort(n, size int, err error) (int, error) {
	n, err = shortWrite(n, size, err)
	s.lim.Refund(size - n)
	return n, err
}

// awaitRoom waits until a shaped socket has room for a write, unless ctx has ended.
func (s *side) awaitRoom(ctx *interrupt.Context) {
	// Count first. Then either closeSide sees this write, or this write sees that ctx has ended.
	s.awaitingRoom.Add(1)
	defer s.awaitingRoom.Add(-1)
	s.shaper.AwaitRoom(ctx)
}

// shortWrite returns the count and the error for a write of size bytes that reported another count, n.
func shortWrite(n, size int, err error) (int, error) {
	if n < 0 || n > size {
		return 0, cmp.Or(err, errBadCount)
	}
	return n, cmp.Or(err, io.ErrShortWrite)
}

// ReadFrom copies r to the end, and is what io.Copy calls. The kernel moves the bytes by itself if they come from a
// regular file or, on Linux, a TCP connection, also inside an io.LimitedReader, and go to a regular file, a TCP
// connection or the HTTP/1 ResponseWriter of net/http. No other destination's ReadFrom is called.
func (t *ThrottledWriter) ReadFrom(r io.Reader) (int64, error) { return t.copierFrom(r).run() }

func (t *ThrottledWriter) copierFrom(r io.Reader) *copier {
	return &copier{
		side: &t.side, dst: t.dst, src: r, write: t.Write, read: r.Read, from: traitsOf(r), to: t.traits,
		otherEnd: newShaper(&t.side, reading, r), sourceTiming: &timing{lim: t.lim.Provider, kind: kindOf(r, feeding)},
	}
}

// Close ends waiting and future writes with net.ErrClosed, and closes the destination if that is an io.Closer.
// A writer that is never closed leaks nothing.
func (t *ThrottledWriter) Close() error { return closeSide(&t.side, t.dst) }
