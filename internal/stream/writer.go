package stream

import (
	"cmp"
	"io"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// A Writer is the writing side of a wrapper.
type Writer struct {
	flow
	dst        io.Writer
	takesTurns bool
	turn       interrupt.Mutex // held for one write
}

// Init prepares w to write to dst under lim.
func (w *Writer) Init(dst io.Writer, lim facts.Limiter, s Settings) {
	w.dst = dst
	initFlow(&w.flow, writing, dst, lim, s)
}

// TakeTurns prepares w for WriteInTurn, and makes ReadFrom write in turn too.
func (w *Writer) TakeTurns() {
	w.takesTurns = true
	w.turn.Init()
}

// Write passes p on once it is paid for.
func (w *Writer) Write(p []byte) (int, error) {
	ctx := w.stop.Context()
	paid := ctx.Live() && (w.counter.TakeChunk(len(p)) || w.path.Take(len(p)))
	if !paid {
		return w.writeParts(ctx, w.dst, p)
	}
	n, err := w.dst.Write(p)
	if n != len(p) {
		return w.refundShort(n, len(p), err)
	}
	return n, err
}

// WriteInTurn is Write, except that the parts of concurrent calls do not interleave.
func (w *Writer) WriteInTurn(p []byte) (int, error) {
	if !w.turn.TryLock() {
		ctx := w.stop.Context()
		if err := w.turn.Lock(ctx); err != nil {
			return 0, ctx.Explain(err)
		}
	}
	defer w.turn.Unlock()
	return w.Write(p)
}

// WritePacket is Write to another destination.
func (w *Writer) WritePacket(dst io.Writer, p []byte) (int, error) {
	return w.writeParts(w.stop.Context(), dst, p)
}

// Close ends the waits, and closes the destination if it can be closed.
func (w *Writer) Close() error { return closeFlow(&w.flow, w.dst) }

// refundShort refunds what a write of size bytes left unwritten, and returns the result of shortWrite.
func (f *flow) refundShort(n, size int, err error) (int, error) {
	n, err = shortWrite(n, size, err)
	f.lim.Refund(size - n)
	return n, err
}

// writeParts passes p on to w in parts, each after it is paid for.
func (f *flow) writeParts(ctx *interrupt.Context, w io.Writer, p []byte) (written int, err error) {
	f.spendOpening(len(p))
	to := f.traits
	if len(p) > to.whole {
		to.whole = 0 // it is no message, so its last part is none either
	}
	for {
		if f.shaper != nil && len(p) > 0 {
			f.awaitRoom(ctx)
		}
		granted, watch, err := f.prepay(ctx, len(p)-written, to)
		if err != nil {
			return written, err
		}
		f.shaper.BeforeWrite(ctx, granted)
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
	f.shaper.AwaitRoom(ctx)
}

// shortWrite returns the count and the error for a write of size bytes that reported another count, n.
func shortWrite(n, size int, err error) (int, error) {
	if n < 0 || n > size {
		return 0, cmp.Or(err, errBadCount)
	}
	return n, cmp.Or(err, io.ErrShortWrite)
}
