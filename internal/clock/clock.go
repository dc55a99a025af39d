// Package clock holds the readings of the time, the waits and the timers that the limiters share.
package clock

import (
	"context"
	"time"
)

// Now returns the current time.
func Now() time.Time { return time.Now() }

// Since returns the time elapsed since t. It reads only the monotonic clock, which makes it cheaper than Now.
func Since(t time.Time) time.Duration { return time.Since(t) }

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	t := time.NewTimer(d)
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
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case value = <-c:
		return value, true
	case <-t.C:
		return value, false
	}
}

// AfterFunc calls f after d, in a goroutine of its own, unless the timer is stopped first.
func AfterFunc(d time.Duration, f func()) *time.Timer { return time.AfterFunc(d, f) }

// An Alarm calls one function, in a goroutine of its own, after a delay. It is not safe for concurrent use. A call
// that is already on its way survives Set and Stop, so the function must check whether it is still wanted.
type Alarm interface {
	// Set replaces any pending call with one after d.
	Set(d time.Duration)
	// Stop drops any pending call.
	Stop()
}

// NewAlarm returns a stopped Alarm that calls ring. It has no timer until it is first set.
func NewAlarm(ring func()) Alarm { return &alarm{ring: ring} }

type alarm struct {
	ring  func()
	timer *time.Timer
}

func (a *alarm) Set(d time.Duration) {
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.ring)
		return
	}
	a.timer.Reset(d)
}

func (a *alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
