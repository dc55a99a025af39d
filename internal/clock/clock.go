// Package clock holds the timers of the limiters, which a test can make late.
package clock

import (
	"context"
	"sync/atomic"
	"time"
)

// Stretch returns how long a timer sleeps when it is asked for d. It is nil except in tests, which need it because a
// timer in virtual time is never late.
var Stretch atomic.Pointer[func(d time.Duration) time.Duration]

func stretched(d time.Duration) time.Duration {
	if stretch := Stretch.Load(); stretch != nil {
		return (*stretch)(d)
	}
	return d
}

var start = time.Now()

// Monotonic returns a time from an arbitrary start, for measuring durations. It is cheaper than time.Now, which reads two clocks.
func Monotonic() time.Duration { return time.Since(start) }

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	t := time.NewTimer(stretched(d))
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Receive waits for a value from c, and reports false if none comes within d.
func Receive[T any](c <-chan T, d time.Duration) (value T, ok bool) {
	t := time.NewTimer(stretched(d))
	defer t.Stop()
	select {
	case value = <-c:
		return value, true
	case <-t.C:
		return value, false
	}
}

// AfterFunc calls f after d, in a goroutine of its own, unless the timer is stopped first.
func AfterFunc(d time.Duration, f func()) *time.Timer { return time.AfterFunc(stretched(d), f) }

// An Alarm calls one function, in a goroutine of its own, after a delay. It is not safe for concurrent use. A call
// that is already on its way survives Set and Stop, so the function must check whether it is still wanted.
type Alarm struct {
	ring  func()
	timer *time.Timer
}

// NewAlarm returns a stopped Alarm that calls ring. It has no timer until it is first set.
func NewAlarm(ring func()) *Alarm { return &Alarm{ring: ring} }

// Set replaces any pending call with one after d.
func (a *Alarm) Set(d time.Duration) {
	if a.timer == nil {
		a.timer = AfterFunc(d, a.ring)
		return
	}
	a.timer.Reset(stretched(d))
}

// Stop drops any pending call.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
