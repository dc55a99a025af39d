package throttle

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/facts"
)

// A Limiter decides when bytes may move. Its methods are safe for concurrent use. Wherever this module takes a Limiter,
// nil limits nothing.
//
// # Wrapping a limiter
//
// A limiter that wraps another, such as to count its bytes, should also have the method
//
//	Unwrap() throttle.Limiter
//
// which returns the inner one. [StateOf], [WithShaping], [Chain] and package fair then read the rate, the pauses and the debts of
// the inner limiter, and make no call of the wrapper to find them out. Every byte still goes through the wrapper's
// Take, Charge and Refund. Unwrap may be called often, so it should be quick, and always return the same limiter. A
// result of nil, or a cycle, counts as having no such method.
//
// Leave Unwrap out if the inner limiter does not speak for the wrapper: if the wrapper scales the bytes, replaces its
// inner limiter, or has pauses or debts of its own. A limiter without Unwrap is not shaped, its rate is guessed from
// its Chunk, and fair.Keyed keeps its key until that has been unused for ten minutes.
//
// Any wrapper passes on the context of Take, or one derived from it, because its values describe the caller.
type Limiter interface {
	// Take waits until it can grant between 1 and n bytes and returns how many. Any other count becomes an error in
	// the stream. The grant is sized when it is due, so no request is too large, and an old one does not hold up the
	// others after a cut in the rate. On error it has taken nothing; if ctx has ended, the error is that of ctx.
	//
	// With n <= 0 it takes nothing, and waits only while paused or while a Charge is unpaid. Readers call it so before
	// a read.
	Take(ctx context.Context, n int) (int, error)
	// Charge records, without waiting, bytes that moved without a grant. Later callers wait for them.
	// With n <= 0 it does nothing.
	Charge(n int)
	// Refund gives back bytes that were granted but not moved. A limiter need not keep more of them than it
	// would have saved up anyway.
	// With n <= 0 it does nothing.
	Refund(n int)
	// Chunk is the size, at least 1, that one read or write should have just now: about 10 ms of the rate.
	Chunk() int
}

// A State is what a limiter allows at one moment.
type State struct {
	Rate   Rate // the lowest that is known, or Unlimited
	Paused bool
}

// StateOf returns the state of any limiter of this module, of a chain, or of a wrapper with an Unwrap method. For a share
// the rate is that of its whole group. Nothing is known of any other limiter, so that counts as unlimited and running.
func StateOf(lim Limiter) State {
	state := facts.Of(lim).State()
	return State{Rate: Rate(state.Rate), Paused: state.Paused}
}

// Stats are a limiter's counters since it was made.
type Stats struct {
	Bytes    int64         // granted or charged, less refunds
	Refunded int64         // it never falls, and neither does Bytes + Refunded
	Waits    int64         // calls that had to wait
	WaitTime time.Duration // the sum of the waits that have ended
	Waiting  int           // callers that are waiting now
}

func orUnlimited(lim Limiter) Limiter {
	if lim == nil {
		return facts.NoLimit
	}
	return lim
}
