// Package facts is how wrappers and combinators learn more about a limiter than the four methods of throttle.Limiter
// tell. [Of] finds a [Source] for any limiter, which is of one of three kinds:
//
//   - One of this module's, which is recognised by its exact type. A user's type that embeds one of ours may override
//     Take, and then has to see every byte.
//   - A user's wrapper with an Unwrap method. Questions go to the limiter inside it, and bytes through the wrapper.
//   - Any other, about which little is known.
package facts

import (
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/internal/callsize"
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
	// Walk calls visit for each member of the limiter until that returns false, and reports whether it got to the end.
	Walk(visit func(Member) bool) bool
	// Path returns the same value each time. It is nil if every call has to go through Take.
	Path() *Path

	// Memory returns where streams keep the size of their calls for the next stream. It may be nil.
	Memory() *callsize.Memory
	// Credit reports that a call with a fixed cost has taken d and has just ended. A limiter that was full meanwhile may
	// take back what it could not save.
	Credit(d time.Duration)

	// Hold reports whether a caller may keep a grant of n bytes while it waits for another limiter. If so, it calls
	// Release after that wait. If not, it refunds the grant, and calls Reclaim after the wait.
	Hold(n int) bool
	Release(n int)
	// Reclaim takes n bytes at once, ahead of any waiters. It takes nothing while the limiter is paused or in debt.
	Reclaim(n int) bool
}

// A Member is a part of a limiter that keeps an account of its own, such as one bucket of a chain.
type Member interface {
	// MadeBefore reports whether the member is known to be older than t.
	MadeBefore(t time.Time) bool
	// Rested reports whether a new member would grant no more than this one.
	Rested() bool
	// OnPause has the member call paused whenever it is paused, in place of any earlier function.
	OnPause(paused func())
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
	if s, ok := own(lim); ok {
		return Link{lim, s}
	}
	if inner, ok := innermost(lim); ok {
		return Link{lim, wrapper{outside{lim}, inner}}
	}
	return Link{lim, outside{lim}}
}

// own returns the Source of one of this module's limiters.
func own(lim Limiter) (Source, bool) {
	if s, ok := lim.(Source); ok {
		return s, true
	}
	for _, find := range finders {
		if s, ok := find(lim); ok {
			return s, true
		}
	}
	return nil, false
}
