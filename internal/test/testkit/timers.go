package testkit

import (
	"testing"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// StretchTimers makes every timer of the library that is asked for d sleep for stretch(d), until the test ends. The
// test must not run in parallel with others.
func StretchTimers(t *testing.T, stretch func(d time.Duration) time.Duration) {
	clock.Stretch.Store(&stretch)
	t.Cleanup(func() { clock.Stretch.Store(nil) })
}

// OnTicks returns the stretch of a system whose timers fire only at the multiples of tick.
func OnTicks(tick time.Duration) func(time.Duration) time.Duration {
	start := time.Now()
	return func(d time.Duration) time.Duration {
		past := (time.Since(start) + d%tick) % tick
		return max(d, d+(tick-past)%tick) // the sum overflows for a timer that is never to fire
	}
}
