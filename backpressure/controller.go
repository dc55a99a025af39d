package backpressure

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/throttle/throttle"
)

// A Target is a limiter whose rate can be set, such as a *bucket.Limiter.
type Target interface {
	SetRate(throttle.Rate) error
}

// A Decision is a [Controller]'s response to one batch.
type Decision struct {
	Batch    Batch         // empty if a [Receiver] decided after an interval without one
	Estimate float64       // zero if there was none
	Rate     throttle.Rate // in force from now on; it counts items unless the batches' sizes are bytes
	Interval time.Duration // in force from now on
}

// String describes d. It gives the rate no unit, since that may be items or bytes.
func (d Decision) String() string {
	rate := fmt.Sprintf("%d/s", int64(d.Rate))
	if d.Rate == throttle.Unlimited {
		rate = "unlimited"
	}
	return fmt.Sprintf("batch of %d took %v after a delay of %v; estimate %.0f/s, rate %s, interval %v",
		d.Batch.Size, d.Batch.Processing, d.Batch.SchedulingDelay, d.Estimate, rate, d.Interval)
}

// A Controller steers a limiter by the batches that its consumer finishes. It is safe for concurrent use.
type Controller struct {
	settings
	target Target

	mu       sync.Mutex
	rate     throttle.Rate
	interval time.Duration
}

// NewController returns a controller for batches that are made every interval, and sets the initial rate on target.
func NewController(target Target, interval time.Duration, opts ...Option) (*Controller, error) {
	if target == nil {
		return nil, errors.New("backpressure: the target is nil; give the limiter to steer")
	}
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	pid, err := NewPID(interval, DefaultGains(), float64(s.min))
	if err != nil {
		return nil, err
	}
	if s.maxInterval != 0 && s.maxInterval < interval {
		return nil, fmt.Errorf("backpressure: maximum interval %v is below the interval %v", s.maxInterval, interval)
	}
	if s.estimator == nil {
		s.estimator = pid
	}
	c := &Controller{settings: s, target: target, interval: interval}
	if err := c.Update(s.initial); err != nil {
		return nil, err
	}
	return c, nil
}

// Observe asks the estimator about b, and sets its estimate, held between the minimum and the maximum. An estimate of
// zero or less is ignored. If b.Finished is not set, it is now. The error is the target's.
func (c *Controller) Observe(b Batch) error {
	if b.Finished.IsZero() {
		b.Finished = time.Now()
	}
	return c.observe(b, b, 0)
}

// observe gives b to the estimator, and puts reported in the Decision. The two differ when a receiver has scaled its
// batch. An interval of zero keeps the last one.
func (c *Controller) observe(b, reported Batch, interval time.Duration) error {
	d, err := c.decide(b, interval)
	d.Batch = reported
	if c.report != nil {
		c.report(d)
	}
	return err
}

// reportOnly reports b without giving it to the estimator.
func (c *Controller) reportOnly(b Batch) {
	c.mu.Lock()
	d := Decision{Batch: b, Rate: c.rate, Interval: c.interval}
	c.mu.Unlock()
	if c.report != nil {
		c.report(d)
	}
}

func (c *Controller) atMaxRate() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rate == c.max
}

func (c *Controller) decide(b Batch, interval time.Duration) (d Decision, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.off {
		estimate, ok := c.estimator.Estimate(b)
		if ok && estimate > 0 {
			d.Estimate = estimate
			// The cap keeps the conversion in range, and short of Unlimited.
			err = c.apply(max(throttle.Rate(min(estimate, 1<<62)), c.min))
		}
	}
	c.interval = cmp.Or(interval, c.interval)
	d.Rate, d.Interval = c.rate, c.interval
	return d, err
}

// Update is Spark's updateRate: it sets r, up to the maximum, until the next estimate. Zero or less is ignored.
func (c *Controller) Update(r throttle.Rate) error {
	if r <= 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apply(r)
}

func (c *Controller) apply(r throttle.Rate) error {
	r = min(r, c.max)
	err := c.target.SetRate(r)
	if err == nil {
		c.rate = r
	}
	return err
}
