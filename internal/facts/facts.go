// Package facts lets the limiters of this module tell each other, and the wrappers, more than the four methods of
// throttle.Limiter can.
//
// A limiter is recognised by its exact type. A user's type that embeds one of ours may override Take, and then has to
// see every byte, so it counts as a limiter from outside, about which nothing is known.
package facts

import (
	"context"
	"math"
)

// Limiter is throttle.Limiter, which this package cannot import.
type Limiter interface {
	Take(ctx context.Context, n int) (int, error)
	Charge(n int)
	Refund(n int)
	Chunk() int
}

// Unlimited is the rate of a limiter that limits nothing, or whose rate is not known.
const Unlimited = math.MaxInt64

// A State is what a limiter knows of itself at one moment.
type State struct {
	// Rate is the most bytes a second that one caller can get. For a combination, that is its lowest known rate.
	Rate int64
	// Waits changes whenever the limit makes somebody wait.
	Waits int64
}

// A Source reports the state of a limiter. Only unexported types implement it directly, since those cannot be embedded.
type Source interface {
	// State reads no clock, and is cheap enough to call for each write.
	State() State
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

// Of returns the source of facts about lim.
func Of(lim Limiter) Source {
	if s, ok := lim.(Source); ok {
		return s
	}
	for _, find := range finders {
		if s, ok := find(lim); ok {
			return s
		}
	}
	return outside{}
}

// outside stands for a limiter from outside this module.
type outside struct{}

func (outside) State() State { return State{Rate: Unlimited} }
