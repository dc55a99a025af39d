package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// maxWrappers ends the search for the innermost limiter if Unwrap methods form a cycle.
const maxWrappers = 100

// innermost returns the facts of the limiter to which the Unwrap methods of lim lead, if it has one.
func innermost[L Limiter](lim L) (Provider, bool) {
	for depth := range maxWrappers {
		w, ok := Limiter(lim).(interface{ Unwrap() L })
		if !ok || Limiter(w.Unwrap()) == nil {
			return outside{lim}, depth > 0
		}
		inner := w.Unwrap()
		if provider, ok := ownProvider(inner); ok {
			return provider, true
		}
		lim = inner
	}
	return nil, false
}

// A wrapper is the Provider of a user's limiter that has Unwrap. For all that moves bytes it is a limiter from outside:
// a fast path or a Reclaim that went to the inner limiter would hide those bytes from it.
type wrapper struct {
	outside
	inner Provider
}

func (w wrapper) State() State                      { return w.inner.State() }
func (w wrapper) Walk(visit func(Member) bool) bool { return w.inner.Walk(visit) }
func (w wrapper) Memory() *callsize.Memory          { return w.inner.Memory() }
func (w wrapper) RestoreOverflow(d time.Duration)   { w.inner.RestoreOverflow(d) }
