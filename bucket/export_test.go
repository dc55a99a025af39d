package bucket

import (
	"time"
	"weak"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/queue"
	"github.com/throttle/throttle/internal/test/testkit"
)

// NewLate returns a bucket whose timer sleeps for stretch(d) when it is asked for d.
func NewLate(stretch func(time.Duration) time.Duration, rate throttle.Rate, opts ...Option) *Limiter {
	return &Limiter{q: queue.New(testkit.Must(newTokens(rate, opts)), rate, func(ring func()) clock.Alarm {
		return lateAlarm{clock.NewAlarm(ring), stretch}
	})}
}

type lateAlarm struct {
	clock.Alarm
	stretch func(time.Duration) time.Duration
}

func (a lateAlarm) Set(d time.Duration) { a.Alarm.Set(a.stretch(d)) }

// Freed returns a function that reports whether the queue of l has been collected.
func Freed(l *Limiter) func() bool {
	q := weak.Make(l.q)
	return func() bool { return q.Value() == nil }
}
