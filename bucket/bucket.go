// Package bucket is a token bucket, the limiter to choose when in doubt.
//
// By default a bucket starts empty and saves up at most 50 ms of its rate, so N bytes take N / rate and leave evenly.
// In any window T it grants at most rate × T + burst, plus up to 50 ms of the rate that a late timer held back, plus
// one request under [WithPayLater].
//
// A stream whose calls each take a round trip would lose most of the rate to so small a burst. So unless a burst is
// set, a bucket also keeps what it earns during such calls, up to a second of its rate. A job that stops for other work
// needs [WithBurstTime].
package bucket

import (
	"context"
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

// own keeps the embedded field unexported.
type own = facts.Own

// A Limiter is a token bucket, made by [New]. It is safe for concurrent use and needs no closing. A nil or zero Limiter
// limits nothing: SetRate on it is an error, and Pause does nothing.
type Limiter struct {
	own
	q        *queue.Queue
	payLater bool
}

// New returns a bucket that grants rate bytes a second. The rate must be positive, and may be [throttle.Unlimited].
func New(rate throttle.Rate, opts ...Option) (*Limiter, error) {
	t, err := newTokens(rate, opts)
	if err != nil {
		return nil, fmt.Errorf("bucket: %w", err)
	}
	l := &Limiter{q: queue.New(t, rate), payLater: t.payLater}
	l.own = facts.OwnedBy(l, l.q)
	return l, nil
}

// MustNew is [New] for settings that are known to be good. It panics if they are not.
func MustNew(rate throttle.Rate, opts ...Option) *Limiter {
	l, err := New(rate, opts...)
	if err != nil {
		panic(err)
	}
	return l
}

func (l *Limiter) queue() *queue.Queue {
	if l == nil {
		return nil
	}
	return l.q
}

// Take implements [throttle.Limiter].
func (l *Limiter) Take(ctx context.Context, n int) (int, error) { return l.queue().Take(ctx, n) }

// TryTake takes all n bytes if they can be had now, and otherwise nothing, as AllowN of golang.org/x/time/rate and
// Guava's tryAcquire do. It never waits, and never overtakes a caller that does. With n <= 0 it takes nothing, and
// reports whether Take would return at once.
//
// The wait is zero just when ok is true. Otherwise it is how long until the call would succeed if nobody else came;
// behind waiting callers it is an estimate. It is math.MaxInt64 where waiting does not help: during a pause, and for
// more than the burst, unless the bucket pays later.
func (l *Limiter) TryTake(n int) (ok bool, wait time.Duration) {
	wait = l.queue().TryTake(n, l != nil && l.payLater)
	return wait == 0, wait
}

// Charge implements [throttle.Limiter].
func (l *Limiter) Charge(n int) { l.queue().Charge(n) }

// Refund implements [throttle.Limiter].
func (l *Limiter) Refund(n int) { l.queue().Refund(n) }

// Chunk implements [throttle.Limiter].
func (l *Limiter) Chunk() int { return l.queue().Chunk() }

// SetRate changes the rate at once, also for callers that are waiting. Debt is paid at the new rate, and savings are
// cut to the new burst. A rate of zero or less is an error and changes nothing.
func (l *Limiter) SetRate(rate throttle.Rate) error {
	if err := l.queue().SetRate(rate); err != nil {
		return fmt.Errorf("bucket: %w", err)
	}
	return nil
}

// Rate returns the rate last set, also during a pause.
func (l *Limiter) Rate() throttle.Rate { return l.queue().Rate() }

// Pause holds every caller until Resume. The bucket earns nothing meanwhile.
func (l *Limiter) Pause() { l.queue().SetPaused(true) }

// Resume ends a pause, however often Pause was called.
func (l *Limiter) Resume() { l.queue().SetPaused(false) }

// Stats returns the limiter's counters.
func (l *Limiter) Stats() throttle.Stats { return l.queue().Stats() }
