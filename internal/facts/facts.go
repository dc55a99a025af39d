// Package facts is how wrappers and combinators learn more about a limiter than the four methods of throttle.Limiter
// tell. [Of] finds a [Provider] for any limiter, which is of one of three kinds:
//
//   - One of this module's, which is recognised by its exact type. A user's type that embeds one of ours may override
//     Take, and then has to see every byte.
//   - A user's wrapper with an Unwrap method. Questions go to the limiter inside it, and bytes through the wrapper.
//   - Any other, about which little is known.
package facts

import (
	"context"
	"math"
	"reflect"
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// Unlimited is the rate of a limiter that limits nothing.
const Unlimited = math.MaxInt64

// Limiter is throttle.Limiter, which this package cannot import.
type Limiter interface {
	Take(ctx context.Context, n int) (int, error)
	Charge(n int)
	Refund(n int)
	Chunk() int
}

// A Provider is what a limiter of this module offers beyond the four methods. Only unexported types implement it
// directly, since users cannot embed those.
type Provider interface {
	// State takes no lock and reads no clock.
	State() State
	// Walk calls visit for each member of the limiter until that returns false, and reports whether it got to the end.
	Walk(visit func(Member) bool) bool
	// FastPath returns the same value each time.
	FastPath() *FastPath

	// Memory returns where streams keep the size of their calls for the next stream. It may be nil.
	Memory() *callsize.Memory
	// RestoreOverflow reports that a call with a long latency, such as a round trip, has taken d and has just ended.
	// A limiter that was full meanwhile may take back what it could not save.
	RestoreOverflow(d time.Duration)

	// Reclaim takes n bytes at once, ahead of any waiters, for a caller that was refused a [FastPath.Hold] and gave them back.
	// It takes nothing while the limiter is paused or in debt.
	Reclaim(n int) bool
}

// A Member is a part of a limiter that keeps an account of its own, such as one bucket of a chain.
type Member interface {
	// MadeBefore reports whether the member is known to be older than t.
	MadeBefore(t time.Time) bool
	// Rested reports whether the member has earned back all that it spent, so that a new one in its place would grant
	// no more. It has not been used for idle.
	Rested(idle time.Duration) bool
	// OnChange has the member call changed after each Change, in place of any earlier function.
	OnChange(changed func(Change))
}

// A Change is what a user does to a member that a new one would not have.
type Change int

// The changes.
const (
	Paused       Change = iota
	Reconfigured        // its rate or its weight was set
)

// A Known is a limiter together with what is known about it.
type Known struct {
	Limiter
	Provider
}

// Own is embedded as the first field of each exported limiter type. It gives [Of] the facts without an exported method.
type Own struct {
	self     Limiter
	provider Provider
}

// OwnedBy returns the first field for self.
func OwnedBy(self Limiter, provider Provider) Own { return Own{self, provider} }

func (o *Own) own() *Own { return o }

// Of returns lim with its facts. A nil lim limits nothing.
//
// Call it with a throttle.Limiter. This package cannot name that type, which the result of Unwrap has.
func Of[L Limiter](lim L) Known {
	if Limiter(lim) == nil {
		return Known{NoLimit, NoLimit}
	}
	if provider, ok := ownProvider(lim); ok {
		return Known{lim, provider}
	}
	if inner, ok := innermost(lim); ok {
		return Known{lim, wrapper{outside{lim}, inner}}
	}
	return Known{lim, outside{lim}}
}

// ownProvider returns the facts of one of this module's limiters.
func ownProvider(lim Limiter) (Provider, bool) {
	if provider, ok := lim.(Provider); ok {
		return provider, true
	}
	embedding, ok := lim.(interface{ own() *Own })
	// A user's type that embeds one of ours has the method too, but not the field.
	v := reflect.ValueOf(lim)
	if !ok || v.Kind() != reflect.Pointer || v.Type().Elem().Field(0).Type != reflect.TypeFor[Own]() {
		return nil, false
	}
	if v.IsNil() || embedding.own().self == nil {
		return NoLimit, true
	}
	return embedding.own().provider, embedding.own().self == lim
}
