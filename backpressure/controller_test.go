package backpressure_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAnEmptyBatchIsIgnoredAndALongDelayStopsAtTheFloor(t *testing.T) {
	var got []throttle.Rate
	c := testkit.Must(backpressure.NewController(testkit.Must(bucket.New(1)), time.Second, backpressure.WithInitialRate(500),
		backpressure.WithReport(func(d backpressure.Decision) { got = append(got, d.Rate) })))
	healthy := backpressure.Batch{Size: 1000, Processing: time.Second}
	delayed := backpressure.Batch{Size: 1000, Processing: time.Second, SchedulingDelay: time.Minute}
	for i, b := range []backpressure.Batch{healthy, healthy, {Processing: time.Second}, delayed, healthy} {
		b.Finished = time.Unix(int64(i), 0)
		testkit.OK(c.Observe(b))
	}
	if diff := cmp.Diff([]throttle.Rate{500, 1000, 1000, 100, 1000}, got); diff != "" {
		t.Error(diff)
	}
}

type fixed float64

func (f fixed) Estimate(backpressure.Batch) (float64, bool) { return float64(f), true }

func TestOddEstimatesNeverLiftTheLimit(t *testing.T) {
	for _, c := range []struct {
		estimate float64
		enabled  bool
		want     throttle.Rate
	}{
		{0.25, true, 100}, {0, true, 500}, {-3, true, 500}, {math.NaN(), true, 500}, {math.Inf(1), true, 9000},
		{777.9, true, 777}, {777, false, 9000},
	} {
		lim := testkit.Must(bucket.New(1))
		control := testkit.Must(backpressure.NewController(lim, time.Second, backpressure.WithEstimator(fixed(c.estimate)),
			backpressure.WithInitialRate(500), backpressure.WithMaxRate(9000), backpressure.WithEnabled(c.enabled)))
		testkit.OK(control.Observe(backpressure.Batch{}))
		if lim.Rate() != c.want {
			t.Errorf("%+v: the rate is %d", c, lim.Rate())
		}
	}
}

type target func(throttle.Rate) error

func (f target) SetRate(r throttle.Rate) error { return f(r) }

func TestTheTargetsErrorIsReturned(t *testing.T) {
	var refusal error
	var last backpressure.Decision
	c := testkit.Must(backpressure.NewController(target(func(throttle.Rate) error { return refusal }), time.Second,
		backpressure.WithEstimator(fixed(200)), backpressure.WithReport(func(d backpressure.Decision) { last = d })))
	refusal = errors.New("refused")
	if err := c.Observe(backpressure.Batch{}); !errors.Is(err, refusal) || last.Rate != throttle.Unlimited || last.Batch.Finished.IsZero() {
		t.Errorf("got %v and %+v", err, last)
	}
}
