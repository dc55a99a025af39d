// Package stream is the machinery of package throttle's wrappers. It decides how large each call to a wrapped stream
// is, and who pays when. A [Reader] reads first and pays afterwards; a [Writer] pays first.
package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/netconn"
	"github.com/throttle/throttle/internal/shape"
)

var errBadCount = errors.New("throttle: the wrapped stream returned an impossible byte count")

// Settings are the result of the options of package throttle.
type Settings struct {
	Context   context.Context
	MinChunk  int
	Alignment int
	Shaping   bool
}

// SidesOf returns the two sides of v if it is one of package throttle's wrappers, and nil for a side that it lacks.
// That package sets it, because this one cannot name its types.
var SidesOf = func(any) (*Reader, *Writer) { return nil, nil }

type direction int

const (
	reading direction = iota
	writing
	feeding // reading the source of a copy, which is not wrapped
)

// A flow is what a Reader and a Writer have in common: one direction of a stream, under one limiter.
type flow struct {
	path *facts.Path // nil if a shaper has to see each call
	// counter is the path if that is a single counter, and otherwise stays empty. Its methods are inlined, and a
	// function call would be a good part of a small write.
	counter *facts.Counter

	lim  facts.Link
	stop interrupt.Source
	traits
	minChunk int
	timing   timing
	opening  opening
	shaping  bool
	shaper   *shape.Shaper // of the wrapped stream, or nil

	awaitingRoom atomic.Int32 // how many writes are in awaitRoom
}

func initFlow[S any](f *flow, d direction, stream S, lim facts.Limiter, s Settings) {
	f.lim, f.traits, f.minChunk, f.shaping = facts.Of(lim), traitsOf(stream), s.MinChunk, s.Shaping
	f.align = cmp.Or(s.Alignment, f.align)
	f.timing.lim, f.timing.kind = f.lim.Source, kindOf(stream, d)
	f.shaper = newShaper(f, d, stream)
	if lim == nil {
		// Making the shaper undid any small first window from ShapingControl. Without a limit it has no other work.
		f.shaper, f.shaping = nil, false
	}
	if f.shaper == nil {
		f.path = f.lim.Path()
	}
	f.counter = f.path.Counter()
	minGrant := s.MinChunk
	if d == reading {
		// A read is paid for in one turn. If 1,000 readers that got data together paid in parts, none would return
		// until all did.
		minGrant = math.MaxInt
	} else if f.tcp {
		minGrant = max(minGrant, callsize.Segment)
	}
	f.stop.Init(s.Context, minGrant)
}

func kindOf[S any](stream S, d direction) callsize.Kind {
	return callsize.Kind{Type: reflect.TypeOf(stream), Role: int(d)}
}

// Interrupt ends present and future waits with cause.
func (f *flow) Interrupt(cause error) { f.stop.Close(cause) }

// SetDeadline ends present and future waits at t.
func (f *flow) SetDeadline(t time.Time) { f.stop.SetDeadline(t) }

// Datagrams reports whether the stream may carry messages that must not be split or cut.
func (f *flow) Datagrams() bool { return f.datagrams() }

// closeFlow ends the flow's waits, and closes stream if it can be closed.
func closeFlow[S any](f *flow, stream S) error {
	f.stop.Close(net.ErrClosed)
	if c, ok := any(stream).(netconn.Wrapper); ok && f.awaitingRoom.Load() > 0 {
		// A tls.Conn cannot see that a write is waiting on its socket. It would try to send an alert, and block behind
		// that write for five seconds. So close the socket first, as it does itself during a write.
		err := netconn.Innermost(c).Close()
		_ = c.Close()
		return err
	}
	if c, ok := any(stream).(io.Closer); ok {
		return c.Close()
	}
	return nil
}

func (f *flow) chunk() int { return max(1, f.lim.Chunk()) }

// minCall returns the least size of a call whose bytes go on to a stream with the traits to.
func (f *flow) minCall(to traits) int {
	switch {
	case f.tcp || to.tcp:
		if state := f.lim.State(); !state.RunningOut {
			return max(f.minChunk, int(min(state.GuessedRate, callsize.Segment)))
		}
		return f.minChunk
	case to.file:
		return f.minChunk
	}
	return max(f.minChunk, int(f.lim.State().Frame))
}

// alignment returns the multiple at which a call may be cut, if its bytes go on to a stream with the traits to.
func (f *flow) alignment(to traits) int { return max(f.align, to.align) }

// take waits for a grant of up to n bytes.
func (f *flow) take(ctx *interrupt.Context, n int) (granted int, err error) {
	err = ctx.Err() // a limiter of the user's may not look at a context unless it waits
	if err == nil {
		ctx.Enter()
		granted, err = facts.Take(ctx, f.lim.Limiter, n)
		ctx.Leave()
	}
	if err != nil {
		return 0, ctx.Explain(err)
	}
	return granted, nil
}
