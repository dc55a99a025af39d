package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// maxWrappers ends the search for the innermost limiter if Unwrap methods form a cycle.
const maxWrappers = 100

// unwrap returns the result of lim's Unwrap method, or nil if it has none.
var unwrap = func(Limiter) Limiter { return nil }

// FollowUnwrap makes [Of] follow Unwrap methods that return L. Package throttle calls it from init with its Limiter,
// which this package cannot name.
func FollowUnwrap[L Limiter]() {
	unwrap = func(lim Limiter) Limiter {
		if w, ok := lim.(interface{ Unwrap() L }); ok {
			return w.Unwrap()
		}
		return nil
	}
}

// innermost returns the Source of the limiter to which the Unwrap methods of lim lead, if it has one.
func innermost(lim Limiter) (Source, bool) {
	for depth := range maxWrappers {
		inner := unwrap(lim)
		if inner == nil {
			return outside{lim}, depth > 0
		}
		if s, ok := own(inner); ok {
			return s, true
		}
		lim = inner
	}
	return nil, false
}

// A wrapper is the Source of a user's limiter that has Unwrap. For all that moves bytes it is a limiter from outside:
// a fast path or a Reclaim that went to the inner limiter would hide those bytes from it.
type wrapper struct {
	outside
	inner Source
}

func (w wrapper) State() State {
	state := w.inner.State()
	state.HoldsUncounted = true
	return state
}

func (w wrapper) Walk(visit func(Member) bool) bool { return w.inner.Walk(visit) }
func (w wrapper) Memory() *callsize.Memory          { return w.inner.Memory() }
func (w wrapper) Credit(d time.Duration)            { w.inner.Credit(d) }
