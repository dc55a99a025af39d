package metrics

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

type limiter interface {
	throttle.Limiter
	Stats() throttle.Stats
}

func eachLimiter(t *testing.T, test func(*testing.T, limiter, *prometheus.Registry)) {
	for name, lim := range map[string]limiter{
		"bucket": bucket.MustNew(throttle.GB),
		"period": period.MustNew(throttle.GB),
		"share":  testkit.Must(fair.New(bucket.MustNew(throttle.GB)).Share(1)),
	} {
		t.Run(name, func(t *testing.T) { test(t, lim, register(collector{name: lim})) })
	}
}

func register(c collector) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	return registry
}

// scrape returns the values of a registry's only limiter, by the name of the metric.
func scrape(registry *prometheus.Registry) (counters, gauges map[string]float64) {
	counters, gauges = map[string]float64{}, map[string]float64{}
	for _, family := range testkit.Must(registry.Gather()) {
		if metric := family.GetMetric()[0]; metric.GetCounter() != nil {
			counters[family.GetName()] = metric.GetCounter().GetValue()
		} else {
			gauges[family.GetName()] = metric.GetGauge().GetValue()
		}
	}
	return counters, gauges
}

// watch returns a function that scrapes, and fails the test if a counter is lower than at the scrape before.
func watch(t *testing.T, registry *prometheus.Registry) func() map[string]float64 {
	var last map[string]float64
	return func() map[string]float64 {
		now, _ := scrape(registry)
		for name, before := range last {
			if now[name] < before {
				t.Errorf("%s fell from %v to %v", name, before, now[name])
			}
		}
		last = now
		return now
	}
}

func TestARefundLowersNoCounter(t *testing.T) {
	eachLimiter(t, func(t *testing.T, lim limiter, registry *prometheus.Registry) {
		next := watch(t, registry)
		for i, step := range []struct {
			charge, refund int
			moved          float64
		}{
			{charge: 1000, moved: 1000},
			{refund: 400, moved: 600},
			{charge: 100, moved: 700},
			{refund: 5000, moved: 0}, // more than was taken
		} {
			lim.Charge(step.charge)
			lim.Refund(step.refund)
			now := next()
			if got := now["throttle_taken_bytes_total"] - now["throttle_refunded_bytes_total"]; got != step.moved {
				t.Errorf("step %d: taken less refunded is %v, want %v", i, got, step.moved)
			}
		}
	})
}

func TestNoCounterFallsWhileStreamsTakeAndRefund(t *testing.T) {
	eachLimiter(t, func(t *testing.T, lim limiter, registry *prometheus.Registry) {
		next := watch(t, registry)
		var streams sync.WaitGroup
		for range 4 {
			streams.Go(func() {
				for range 20_000 {
					lim.Refund(testkit.Must(lim.Take(t.Context(), 100)))
				}
			})
		}
		for range 200 {
			next()
		}
		streams.Wait()
		if end := next(); end["throttle_taken_bytes_total"] == 0 || end["throttle_taken_bytes_total"] != end["throttle_refunded_bytes_total"] {
			t.Errorf("everything was refunded, but the counters are %v", end)
		}
	})
}

func TestAWaitShowsAsAGaugeAndThenInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := bucket.MustNew(throttle.MB)
		registry := register(collector{"up": lim})
		time.Sleep(time.Second)
		lim.Pause()
		go func() { testkit.Must(lim.Take(t.Context(), 1)) }()
		time.Sleep(3 * time.Second)
		_, gauges := scrape(registry)
		if diff := cmp.Diff(map[string]float64{"throttle_waiting_callers": 1}, gauges); diff != "" {
			t.Errorf("gauges during the wait (-want +got):\n%s", diff)
		}
		lim.Resume()
		synctest.Wait()
		counters, _ := scrape(registry)
		if diff := cmp.Diff(map[string]float64{
			"throttle_taken_bytes_total": 1, "throttle_refunded_bytes_total": 0, "throttle_waits_total": 1, "throttle_wait_seconds_total": 3,
		}, counters); diff != "" {
			t.Errorf("counters after the wait (-want +got):\n%s", diff)
		}
	})
}

func TestTheNamesPassLint(t *testing.T) {
	families := testkit.Must(register(collector{"down": bucket.MustNew(throttle.MB), "up": period.MustNew(throttle.MB)}).Gather())
	if problems := testkit.Must(promlint.NewWithMetricFamilies(families).Lint()); len(families) != 5 || len(problems) > 0 {
		t.Errorf("%d metrics, want 5, with the problems %v", len(families), problems)
	}
}
