package backpressure

import (
	"fmt"
	"math"
	"sync"
	"time"
)

// A Batch is the measurement of one finished batch.
type Batch struct {
	// Finished is when the consumer was done with it.
	Finished time.Time
	// Size is in the unit of the rate: records or bytes.
	Size int64
	// Processing is how long the consumer was busy with it. Time spent waiting for input must not count, or the
	// rate can only fall.
	Processing time.Duration
	// SchedulingDelay is how long it waited for the consumer.
	SchedulingDelay time.Duration
}

// An Estimator says what rate a consumer can bear after each of its batches, or that it has nothing new to say.
type Estimator interface {
	Estimate(b Batch) (rate float64, ok bool)
}

// Gains weigh the terms of a [PID]: how far the rate is above the consumer's, the backlog, and the trend of the first.
type Gains struct{ Proportional, Integral, Derivative float64 }

// DefaultGains returns Spark's gains: 1, 0.2 and 0.
func DefaultGains() Gains { return Gains{Proportional: 1, Integral: 0.2} }

// A PID is Spark's PIDRateEstimator, made by [NewPID]. It is safe for concurrent use.
type PID struct {
	interval time.Duration
	gains    Gains
	minRate  float64

	mu           sync.Mutex
	last         time.Time
	rate, excess float64 // rate is zero until a batch has counted
}

// NewPID returns an estimator for batches that are made every interval. It never estimates less than minRate.
func NewPID(interval time.Duration, g Gains, minRate float64) (*PID, error) {
	if err := checkInterval(interval); err != nil {
		return nil, err
	}
	for _, gain := range []float64{g.Proportional, g.Integral, g.Derivative} {
		if gain < 0 || !finite(gain) {
			return nil, fmt.Errorf("backpressure: gains %+v must be finite and not negative; Spark's are %+v", g, DefaultGains())
		}
	}
	if minRate <= 0 || !finite(minRate) {
		return nil, fmt.Errorf("backpressure: minimum rate %v must be finite and positive; Spark's is %d", minRate, defaultMinRate)
	}
	return &PID{interval: interval, gains: g, minRate: minRate, last: time.UnixMilli(-1)}, nil
}

// Estimate implements [Estimator]. The first batch that counts gives no estimate. A batch does not count if it is
// empty, took no time, or did not finish after both the last one and the start of 1970. A negative delay counts as zero.
func (p *PID) Estimate(b Batch) (rate float64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !b.Finished.After(p.last) || b.Size <= 0 || b.Processing <= 0 {
		return 0, false
	}
	measured := float64(float64(b.Size) / millis(b.Processing) * 1000)
	since := millis(b.Finished.Sub(p.last)) / 1000
	p.last = b.Finished
	if p.rate == 0 {
		p.rate = measured
		return 0, false
	}
	excess := p.rate - measured
	backlog := millis(max(b.SchedulingDelay, 0)) * measured / millis(p.interval)
	trend := (excess - p.excess) / since
	// The conversions forbid fused multiply-add, so that every processor gives Spark's digits.
	rate = p.rate - float64(p.gains.Proportional*excess) - float64(p.gains.Integral*backlog) - float64(p.gains.Derivative*trend)
	if !finite(rate) {
		rate = measured // huge gains overflowed, and a NaN would stay for good
	}
	p.rate, p.excess = max(rate, p.minRate), excess
	return p.rate, true
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func checkInterval(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("backpressure: interval %v is not positive; give the time between batches, such as 1s", d)
	}
	return nil
}
