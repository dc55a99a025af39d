package backpressure

import (
	"cmp"
	"fmt"
	"time"

	"github.com/throttle/throttle"
)

const (
	defaultMinRate    = 100
	defaultMaxPending = 2
	defaultMaxItems   = 10_000
	defaultMaxBytes   = 16 * throttle.MiB
)

// An Option changes how [NewController] or [NewReceiver] works.
type Option func(*settings) error

type settings struct {
	initial, min, max    throttle.Rate
	off                  bool
	estimator            Estimator
	report               func(Decision)
	maxBatch, maxPending int
	maxInterval          time.Duration
}

// WithInitialRate sets the rate until the first estimate, which comes after two batches. Unless given, it is the maximum.
func WithInitialRate(r throttle.Rate) Option {
	return func(s *settings) error { return set(&s.initial, r, "initial rate") }
}

// WithMinRate sets the least that an estimate can bring the rate down to. Unless given, it is 100 or the maximum,
// whichever is less.
func WithMinRate(r throttle.Rate) Option {
	return func(s *settings) error { return set(&s.min, r, "minimum rate") }
}

// WithMaxRate sets the most that the rate can be. Unless given, there is no maximum.
func WithMaxRate(r throttle.Rate) Option {
	return func(s *settings) error { return set(&s.max, r, "maximum rate") }
}

// WithEnabled turns backpressure on or off. When off, the rate starts at the maximum, and batches do not change it.
func WithEnabled(on bool) Option {
	return func(s *settings) error {
		s.off = !on
		return nil
	}
}

// WithEstimator puts e in place of a [PID] with the default gains.
func WithEstimator(e Estimator) Option {
	return func(s *settings) error {
		s.estimator = e
		return nil
	}
}

// WithReport has f called after each batch, on the goroutine that observed it.
func WithReport(f func(Decision)) Option {
	return func(s *settings) error {
		s.report = f
		return nil
	}
}

// WithMaxBatch sets the size at which a [Receiver] ends a batch before its interval is over. Only a batch of one item
// can be larger. Unless given, it is 10,000 items, or 16 MiB where there is a size function.
func WithMaxBatch(size int) Option {
	return func(s *settings) error { return set(&s.maxBatch, size, "maximum batch size") }
}

// WithMaxPending sets how many batches a [Receiver] holds besides the one it is filling and the one being processed.
// Unless given, it is 2.
func WithMaxPending(batches int) Option {
	return func(s *settings) error { return set(&s.maxPending, batches, "number of pending batches") }
}

// WithMaxInterval lets a [Receiver] lengthen its interval up to d, while it holds producers back and the consumer pays a
// fixed cost for each batch. It shortens it again when the load or the cost falls. To measure that cost, it now and then
// processes the first item of a batch as a batch of its own.
//
// Without the option the interval is kept, unless the consumer overruns it even at the minimum rate. It then grows as if
// d were ten intervals. A d equal to the interval always keeps it, as Spark does.
func WithMaxInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return fmt.Errorf("backpressure: maximum interval %v is not positive; give at least the interval, or leave it out", d)
		}
		s.maxInterval = d
		return nil
	}
}

func set[T int | throttle.Rate](field *T, value T, name string) error {
	if value <= 0 {
		return fmt.Errorf("backpressure: %s %d is not positive; give at least 1, or leave it out", name, value)
	}
	*field = value
	return nil
}

func newSettings(opts []Option) (s settings, err error) {
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return s, err
		}
	}
	s.max = cmp.Or(s.max, throttle.Unlimited)
	switch {
	case s.min > s.max:
		return s, fmt.Errorf("backpressure: minimum rate %d is above maximum rate %d", s.min, s.max)
	case s.initial > s.max:
		return s, fmt.Errorf("backpressure: initial rate %d is above maximum rate %d", s.initial, s.max)
	case s.initial != 0 && s.initial < s.min:
		return s, fmt.Errorf("backpressure: initial rate %d is below minimum rate %d", s.initial, s.min)
	}
	s.min = cmp.Or(s.min, min(defaultMinRate, s.max))
	if s.initial == 0 || s.off {
		s.initial = s.max
	}
	return s, nil
}
