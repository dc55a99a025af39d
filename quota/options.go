package quota

import (
	"errors"
	"fmt"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/queue"
)

// An Option changes what a limiter does once the volume is spent.
type Option func(*settings) error

type settings struct {
	refuses bool
	after   *bucket.Limiter // nil unless it goes on at a lower rate
}

// WithRateAfter lets callers go on at rate r until the reset. That is one total for all the limiters of the file.
func WithRateAfter(r throttle.Rate) Option {
	return func(s *settings) error {
		if err := queue.CheckRate(r); err != nil {
			return fmt.Errorf("rate %d after the quota is not positive; leave it out to wait for the reset", int64(r))
		}
		s.after = bucket.MustNew(r)
		return nil
	}
}

// WithRefusal makes Take fail with [ErrSpent] until the reset.
func WithRefusal() Option {
	return func(s *settings) error {
		s.refuses = true
		return nil
	}
}

func (s *settings) apply(opts []Option) error {
	for _, opt := range opts {
		if err := opt(s); err != nil {
			return err
		}
	}
	if s.refuses && s.after != nil {
		return errors.New("WithRateAfter and WithRefusal both say what follows the quota; give one of them")
	}
	return nil
}
