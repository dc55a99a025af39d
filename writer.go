package throttle

import (
	"cmp"
	"io"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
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
	ctx := t.canceler.Context()
	paid := ctx.Live() && (t.counter.TryTakeChunk(len(p)) || t.path.TryTake(len(p)))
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
	s.beginPayment(len(p))
	defer s.endPayment()
	to := s.traits
	if len(p) > to.maxMessage {
		to.maxMessage = 0 // p is too large to be one message, so all of it may be cut, also its last part
	}
	for {
		if s.shaper != nil && len(p) > 0 {
			s.awaitRoom(ctx)
		}
		granted, watch, err := s.prepay(ctx, len(p)-written, to)
		if err != nil {
			return written, err
		}
		s.shaper.BeforeWrite(ctx, granted) // may sleep, to space the packets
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

// prepay waits for the bytes of the next write, out of n, to a stream with the traits to. One grant is usually enough. It
// collects several for a write that has grown beyond a chunk, and under a limiter that grants less than the least size.
//
// It times the write if n is more than a chunk, unless the stream is a socket, whose buffer hides what a write costs.
func (s *side) prepay(ctx *interrupt.Context, n int, to traits) (got int, watch stopwatch, err error) {
	size := writeSize{least: n, most: n, step: n} // right for a datagram, and for a small write unless its grant falls short
	if n > s.chunk() && !to.datagrams() {
		if !to.socket {
			watch.start()
		}
		size = s.sizeWrite(n, to, watch.running())
	}
	var sendBy time.Time
	align := s.alignment(to)
	for enough := false; !enough; {
		granted, err := s.take(ctx, min(size.step, size.most-got))
		if err != nil {
			s.lim.Refund(got)
			return 0, stopwatch{}, err
		}
		got += granted
		if got < size.least && !to.datagrams() {
			size = s.sizeWrite(n, to, watch.running()) // the rate may have been cut during the wait
		}
		enough = got >= size.least || !to.datagrams() && got >= align && s.deadlineIsNear(&sendBy)
	}
	if aligned := alignDown(got, align); got < n && aligned < got {
		s.lim.Refund(got - aligned)
		got = aligned
	}
	watch.call = callsize.Call{Bytes: got, Full: size.full, Waited: watch.lap()}
	return got, watch, nil
}

// deadlineIsNear reports whether a write should go with what it has collected. It allows half of the time that was left
// when it was first asked, and keeps that moment in sendBy. Without it, a caller that retries on short deadlines would
// never get a byte through.
func (s *side) deadlineIsNear(sendBy *time.Time) bool {
	deadline := s.canceler.Deadline()
	if deadline.IsZero() {
		return false
	}
	now := time.Now()
	if sendBy.IsZero() {
		*sendBy = now.Add(deadline.Sub(now) / 2)
	}
	return !now.Before(*sendBy)
}

// A writeSize is the size of the next write.
type writeSize struct {
	least, most int  // the write is made once least has been granted
	step        int  // the most to ask of the limiter at once
	full        bool // as in callsize.Call
}

// sizeWrite decides the size of the next write, out of n bytes, to a stream with the traits to. Only a timed write can grow.
func (s *side) sizeWrite(n int, to traits, timed bool) (size writeSize) {
	chunk, least, align := s.chunk(), s.leastCall(to), s.alignment(to)
	size.step = alignDown(max(chunk, least), align)
	size.most = min(n, size.step)
	if timed {
		size.most, size.full = s.timing.part(n, size.step, align)
	}
	size.least = min(least, size.most)
	if grown := size.most > size.step; grown || align > 0 {
		size.least = size.most // a part would not make up for the latency, or would not be aligned
	}
	if deadline := s.canceler.Deadline(); !deadline.IsZero() && size.step > chunk {
		// A grant comes whole or not at all, so it has to be due well before the deadline.
		inTime := amount.Over(s.lim.State().Guessed(), max(0, time.Until(deadline))/2).Floor()
		size.step = int(min(int64(size.step), max(int64(chunk), inTime)))
	}
	return size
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
