// Package facts lets the limiters of this module tell each other, and the wrappers, more than the four methods of
// throttle.Limiter can.
//
// A limiter is recognised by its exact type. A user's type that embeds one of ours may override Take, and then has to
// see every byte, so it counts as a limiter from outside.
package facts

import (
	"context"
	"math"
	"time"
)

// Unlimited is the rate of a limiter that limits nothing.
const Unlimited = math.MaxInt64

// HoldTime is how much of its rate a limiter lets callers keep while they wait for another.
const HoldTime = 50 * time.Millisecond

// Limiter is throttle.Limiter, which this package cannot import.
type Limiter interface {
	Take(ctx context.Context, n int) (int, error)
	Charge(n int)
	Refund(n int)
	Chunk() int
}

// A Source is what a limiter of this module offers beyond the four methods. Only unexported types implement it
// directly, since users cannot embed those.
type Source interface {
	// State takes no lock and reads no clock.
	State() State
	// Path returns the same value each time. It is nil if every call has to go through Take.
	Path() *Path

	// Hold reports whether a caller may keep a grant of n bytes while it waits for another limiter. If so, it calls
	// Release after that wait. If not, it refunds the grant, and calls Reclaim after the wait.
	Hold(n int) bool
	Release(n int)
	// Reclaim takes n bytes at once, ahead of any waiters. It takes nothing while the limiter is paused or in debt.
	Reclaim(n int) bool
}

// A Link is a limiter together with what is known about it.
type Link struct {
	Limiter
	Source
}

var finders []func(Limiter) (Source, bool)

// Register makes the exported limiter type L known. It is called from init.
func Register[L Limiter](source func(L) Source) {
	finders = append(finders, func(lim Limiter) (Source, bool) {
		l, ok := lim.(L)
		if !ok {
			return nil, false
		}
		return source(l), true
	})
}

// Of returns lim with its source of facts. A nil lim limits nothing.
func Of(lim Limiter) Link {
	if lim == nil {
		lim = NoLimit{}
	}
	if s, ok := lim.(Source); ok {
		return Link{lim, s}
	}
	for _, find := range finders {
		if s, ok := find(lim); ok {
			return Link{lim, s}
		}
	}
	return Link{lim, outside{lim}}
}
