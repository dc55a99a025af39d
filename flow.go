package throttle

import (
	"errors"
	"io"
	"math"
	"net"
	"sync/atomic"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/netconn"
	"github.com/throttle/throttle/internal/shape"
)

var errBadCount = errors.New("throttle: the wrapped stream returned an impossible byte count")

type direction int

const (
	reading direction = iota
	writing
)

// A flow is one direction of a wrapper. It decides how large each call to the stream is, and who pays when.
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
	shaping  bool
	shaper   *shape.Shaper // of the wrapped stream, or nil

	awaitingRoom atomic.Int32 // how many writes are in awaitRoom
}

func initFlow[S any](f *flow, d direction, stream S, lim Limiter, s settings) {
	f.lim, f.traits, f.minChunk, f.shaping = facts.Of(lim), traitsOf(stream), s.minChunk, s.shaping
	f.shaper = newShaper(f, d, stream)
	if lim == nil {
		// Making the shaper undid any small first window from ShapingControl. Without a limit it has no other work.
		f.shaper, f.shaping = nil, false
	}
	if f.shaper == nil {
		f.path = f.lim.Path()
	}
	f.counter = f.path.Counter()
	minGrant := s.minChunk
	if d == reading {
		// A read is paid for in one turn. If 1,000 readers that got data together paid in parts, none would return
		// until all did.
		minGrant = math.MaxInt
	} else if f.tcp {
		minGrant = max(minGrant, callsize.Segment)
	}
	f.stop.Init(s.ctx, minGrant)
}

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
	if !f.tcp && !to.tcp {
		return f.minChunk
	}
	return max(f.minChunk, int(min(f.lim.State().GuessedRate, callsize.Segment)))
}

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
