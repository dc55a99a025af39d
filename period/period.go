// Package period is Hadoop's DataTransferThrottler: each period brings a budget of rate × period bytes, which callers
// may spend at once.
//
// Traffic therefore leaves in one burst a period. Choose it to behave as Hadoop does, and package bucket for an even
// flow. In any window T it grants at most rate × T + four budgets, plus one whole [Limiter.Throttle] call.
//
// While busy streams wait for the next budget, a stream that sends little draws on it early. Direct callers never do.
package period

import (
	"context"
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

const (
	defaultPeriod = 500 * time.Millisecond
	minPeriod     = time.Millisecond
	maxPeriod     = 24 * time.Hour
)

// own keeps the embedded field unexported.
type own = facts.Own

// A Limiter is a period throttler, made by [New]. It is safe for concurrent use and needs no closing. A nil or zero
// Limiter limits nothing: SetRate on it is an error, and Pause does nothing.
type Limiter struct {
	own
	q *queue.Queue
}

// An Option changes how [New] makes a limiter.
type Option func(*settings) error

type settings struct{ period time.Duration }

// WithPeriod sets the period, from 1 ms to 24 h, in place of 500 ms. A timer that is two periods late counts as
// idle time, so a period of a few milliseconds falls short of the rate on a busy machine.
func WithPeriod(d time.Duration) Option {
	return func(s *settings) error {
		if d < minPeriod || d > maxPeriod {
			return fmt.Errorf("period %v is out of range; give 1ms to 24h, or leave it out for %v", d, defaultPeriod)
		}
		s.period = d
		return nil
	}
}

// New returns a limiter that grants rate bytes a second, starting with one budget in hand. The rate must be positive,
// and may be [throttle.Unlimited].
func New(rate throttle.Rate, opts ...Option) (*Limiter, error) {
	if err := queue.CheckRate(rate); err != nil {
		return nil, fmt.Errorf("period: %w", err)
	}
	s := settings{period: defaultPeriod}
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return nil, fmt.Errorf("period: %w", err)
		}
	}
	l := &Limiter{q: queue.New(&periods{rate: int64(rate), period: s.period, reserve: amount.Over(int64(rate), s.period)}, rate)}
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

// Throttle is Hadoop's throttle(numOfBytes, canceler): it waits until all n bytes are paid for and some budget is left
// over. Callers return in the order in which they came.
//
// If ctx ends during the wait, Throttle returns its error at once and gives back what it had collected, up to one
// budget. As in Hadoop, a call that need not wait succeeds even if ctx has ended, and n <= 0 does nothing.
func (l *Limiter) Throttle(ctx context.Context, n int) error { return l.queue().TakeAll(ctx, n) }

func (l *Limiter) queue() *queue.Queue {
	if l == nil {
		return nil
	}
	return l.q
}

// Take implements [throttle.Limiter].
func (l *Limiter) Take(ctx context.Context, n int) (int, error) { return l.queue().Take(ctx, n) }

// Charge implements [throttle.Limiter].
func (l *Limiter) Charge(n int) { l.queue().Charge(n) }

// Refund implements [throttle.Limiter].
func (l *Limiter) Refund(n int) { l.queue().Refund(n) }

// Chunk implements [throttle.Limiter].
func (l *Limiter) Chunk() int { return l.queue().Chunk() }

// SetRate changes the rate at once, also for callers that are waiting: the rest of the present period is priced anew.
// A rate of zero or less is an error and changes nothing.
func (l *Limiter) SetRate(rate throttle.Rate) error {
	if err := l.queue().SetRate(rate); err != nil {
		return fmt.Errorf("period: %w", err)
	}
	return nil
}

// Rate returns the rate last set, also during a pause.
func (l *Limiter) Rate() throttle.Rate { return l.queue().Rate() }

// Pause holds every caller until Resume. The present period stands still meanwhile.
func (l *Limiter) Pause() { l.queue().SetPaused(true) }

// Resume ends a pause, however often Pause was called.
func (l *Limiter) Resume() { l.queue().SetPaused(false) }

// Stats returns the limiter's counters.
func (l *Limiter) Stats() throttle.Stats { return l.queue().Stats() }
