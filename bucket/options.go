package bucket

import (
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/queue"
)

const defaultBurstTime = 50 * time.Millisecond

// An Option changes how [New] makes a bucket.
type Option func(*settings) error

type settings struct {
	burst     int64
	burstTime time.Duration
	initial   *int64
	payLater  bool
}

// WithBurst makes the bucket hold n bytes whatever the rate, and start full, as golang.org/x/time/rate does.
// A larger request is no error: it is granted in parts.
func WithBurst(n int64) Option {
	return func(s *settings) error {
		if n <= 0 {
			return fmt.Errorf("burst %d is not positive; give at least 1 byte, or leave it out for %v of the rate",
				n, defaultBurstTime)
		}
		s.burst = n
		return nil
	}
}

// WithBurstTime makes the bucket hold d of the rate, and at least one byte, in place of 50 ms. It still starts empty,
// unless [WithInitial] is given.
func WithBurstTime(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return fmt.Errorf("burst time %v is not positive; give a longer one, or leave it out for %v", d, defaultBurstTime)
		}
		s.burstTime = d
		return nil
	}
}

// WithInitial makes the bucket start with n bytes, from 0 to its burst, in place of full or empty.
func WithInitial(n int64) Option {
	return func(s *settings) error {
		s.initial = &n
		return nil
	}
}

// WithPayLater grants a whole request as soon as earlier ones are paid for, so that the next caller does the waiting.
// Together with WithBurstTime(time.Second), that is Guava's RateLimiter. Every call then reads the clock.
//
// Unlike Guava, it keeps fractions of a microsecond, applies a new rate to debts and waiters at once, does not scale up
// what is saved when the rate rises, and ends a wait with its context. It has no warm-up and no fractional rates.
func WithPayLater() Option {
	return func(s *settings) error {
		s.payLater = true
		return nil
	}
}

func newTokens(rate throttle.Rate, opts []Option) (*tokens, error) {
	if err := queue.CheckRate(rate); err != nil {
		return nil, err
	}
	var s settings
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return nil, err
		}
	}
	var overflowTime time.Duration
	switch {
	case s.burst > 0 && s.burstTime > 0:
		return nil, errors.New("WithBurst and WithBurstTime both set the burst; give one of them")
	case s.burst == 0 && s.burstTime == 0:
		s.burstTime, overflowTime = defaultBurstTime, maxOverflowTime
	}
	t := &tokens{burst: amount.Of(s.burst), initial: amount.Of(s.burst), burstTime: s.burstTime, payLater: s.payLater}
	t.overflowTime = overflowTime
	t.SetRate(int64(rate))
	if s.initial != nil {
		if *s.initial < 0 || *s.initial > t.Burst() {
			return nil, fmt.Errorf("initial balance %d is out of range; give 0 to the burst, which is %d", *s.initial, t.Burst())
		}
		t.initial = amount.Of(*s.initial)
	}
	t.balance = t.initial
	return t, nil
}
