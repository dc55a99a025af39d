package cluster

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
)

// A usage is what a node has seen of its callers, as of its last call.
type usage struct {
	rate float64 // bytes a second, between the last two calls
	peak float64 // the most bytes between two calls, with exponential decay

	waiting, waitedBefore bool // a caller was waiting at the last call, and at the one before
	// backlogged is set only after two calls in a row with waiters. One wait may be the start of a small write, and
	// to claim a whole share for that would lower the shares of the other nodes needlessly.
	backlogged bool
}

// record notes the bytes that were used in the time since the last call.
func (u *usage) record(used int64, elapsed time.Duration, waiting bool) {
	u.rate = min(float64(used)/elapsed.Seconds(), uncounted)
	u.peak = max(float64(used), 0.9*u.peak)
	u.waitedBefore, u.waiting, u.backlogged = u.waiting, waiting, u.waiting && waiting
}

func (u *usage) demand() int64 {
	if u.backlogged {
		return unlimitedDemand
	}
	return int64(u.rate)
}

// light reports whether the node is so far below its share that it can call less often.
func (u *usage) light(share int64) bool {
	return !u.waiting && !u.waitedBefore && u.rate < float64(share)/2
}

// lease returns how many bytes the node should have in hand. With waiters, that is its share for the length of the
// lease. Without, it is up to four times its peak use for the first minLease, and its present rate for the rest.
func (u *usage) lease(share int64, t timing) int64 {
	if u.waiting {
		return max(2, amount.Over(share, t.lease()).Floor())
	}
	near := min(float64(max(2, amount.Over(share, minLease).Floor())), math.Ceil(4*u.peak))
	return int64(near + min(u.rate, float64(share))*t.ahead().Seconds())
}
