package throttle

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/turn"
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
// which returns the inner one. [WithShaping], [Chain] and package fair then read the rate, the pauses and the debts of
// the inner limiter, and make no call of the wrapper to find them out. Every byte still goes through the wrapper's
// Take, Charge and Refund. Unwrap may be called often, so it should be quick, and always return the same limiter. A
// result of nil, or a cycle, counts as having no such method.
//
// Leave Unwrap out if the inner limiter does not speak for the wrapper: if the wrapper scales the bytes, replaces its
// inner limiter, or has pauses or debts of its own. A limiter without Unwrap is not shaped, its rate is guessed from
// its Chunk, and fair.Keyed examines it now and then with a Take of nothing, whose context ends if the call would wait.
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
	// Refund gives back bytes that were granted but not moved. The balance never rises above one burst, except that
	// a period limiter also gets back what it carried into its latest period, which is less than a chunk.
	// With n <= 0 it does nothing.
	Refund(n int)
	// Chunk is the size, at least 1, that one read or write should have just now: about 10 ms of the rate.
	Chunk() int
}

func init() { facts.FollowUnwrap[Limiter]() }

// Stats are a limiter's counters since it was made.
type Stats struct {
	Bytes    int64         // granted or charged, less refunds
	Waits    int64         // calls that had to wait
	WaitTime time.Duration // the sum of the waits that have ended
	Waiting  int           // callers that are waiting now
}

// WaitN waits until lim has granted n bytes, asking each time for all that is left. On error it refunds what it got.
// With n <= 0 it waits as Take does.
//
// Calls on one limiter that want more than a chunk return one after another: each keeps its place until it has all.
// Streams and smaller calls go on beside them. This needs a limiter of this module, or one with an Unwrap method, in
// each link of a chain.
func WaitN(ctx context.Context, lim Limiter, n int) error {
	lim, n = orUnlimited(lim), max(n, 0)
	if n > lim.Chunk() {
		end, err := turn.Wait(ctx, lim)
		if err != nil {
			return err
		}
		defer end()
	}
	return facts.Collect(lim, n, func(left int) (int, error) { return facts.Take(ctx, lim, left) })
}

func orUnlimited(lim Limiter) Limiter {
	if lim == nil {
		return facts.NoLimit{}
	}
	return lim
}
