package throttle

import (
	"cmp"
	"errors"
	"io"
	"math"
	"net"
	"reflect"
	"sync/atomic"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/sys"
)

var errBadCount = errors.New("throttle: the wrapped stream returned an impossible byte count")

// A role is what is done with a stream.
type role int

const (
	reading role = iota
	writing
	feeding // reading the source of a copy, which is not wrapped
)

// A side is what a reader and a writer have in common: one direction of a stream, under one limiter.
type side struct {
	path *facts.FastPath // closed if a shaper has to see each call
	// counter is the path if that is a single counter, and otherwise stays empty. Its methods are inlined, and a
	// function call would be a good part of a small write.
	counter *facts.Counter

	// What a waiting call reads comes first. With thousands of streams, each further cache line is a miss.
	lim     facts.Known
	lastLap atomic.Int64 // the clock.Monotonic at which the last payment began or ended
	shaper  *sys.Shaper  // of the wrapped stream, or nil
	traits
	canceler interrupt.Canceler // ends its waits

	minChunk int
	timing   timing
	shaping  bool

	awaitingRoom atomic.Int32 // how many writes are in awaitRoom
}

func initSide[S any](s *side, d role, stream S, lim Limiter, set settings) {
	s.lim, s.traits, s.minChunk, s.shaping = facts.Of(lim), traitsOf(stream), set.MinChunk, set.Shaping
	s.align = cmp.Or(set.Alignment, s.align)
	s.timing.lim, s.timing.kind = s.lim.Provider, kindOf(stream, d)
	s.shaper = newShaper(s, d, stream)
	if lim == nil {
		// Making the shaper undid any small first window from ShapingControl. Without a limit it has no other work.
		s.shaper, s.shaping = nil, false
	}
	s.path = s.lim.FastPath()
	if s.shaper != nil {
		s.path = facts.ClosedPath
	}
	s.counter = s.path.Counter()
	least := max(set.MinChunk, s.least())
	if d == reading || s.datagrams() {
		// All that is asked for comes in one turn. If 1,000 readers that got data together paid in parts, none would
		// return until all did.
		least = math.MaxInt
	}
	s.canceler.Init(set.Context, least)
	s.canceler.SetCredit(fullCredit)
	switch body := facts.BodyOf(stream); {
	case body == nil:
	case d == reading:
		body.Reads = &s.canceler
	default:
		body.Writes = &s.canceler
	}
}

func kindOf[S any](stream S, d role) callsize.Kind {
	return callsize.Kind{Type: reflect.TypeOf(stream), Role: int(d)}
}

// closeSide ends the side's waits, and closes stream if it can be closed.
func closeSide[S any](s *side, stream S) error {
	s.canceler.Close(net.ErrClosed)
	if c, ok := any(stream).(sys.ConnWrapper); ok && s.awaitingRoom.Load() > 0 {
		// A tls.Conn cannot see that a write is waiting on its socket. It would try to send an alert, and block behind
		// that write for five seconds. So close the socket first, as it does itself during a write.
		err := sys.Innermost(c).Close()
		_ = c.Close()
		return err
	}
	if c, ok := any(stream).(io.Closer); ok {
		return c.Close()
	}
	return nil
}

func (s *side) chunk() int { return max(1, s.lim.Chunk()) }

// leastCall returns the least size of a call whose bytes go on to a stream with the traits to.
func (s *side) leastCall(to traits) int {
	if s.tcp {
		to = s.traits
	}
	return max(s.minChunk, int(min(int64(to.least()), s.lim.State().Most)))
}

// alignment returns the multiple at which a call may be cut, if its bytes go on to a stream with the traits to.
func (s *side) alignment(to traits) int { return max(s.align, to.align) }

// take waits for a grant of up to n bytes.
func (s *side) take(ctx *interrupt.Context, n int) (granted int, err error) {
	err = ctx.Err() // a limiter of the user's may not look at a context unless it waits
	if err == nil {
		s.shaper.BeginWait()
		ctx.Enter()
		granted, err = facts.Take(ctx, s.lim.Limiter, n)
		ctx.Leave()
		s.shaper.EndWait()
	}
	if err != nil {
		return 0, ctx.Explain(err)
	}
	return granted, nil
}
