package period_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func TestConformance(t *testing.T) {
	for _, d := range []time.Duration{20 * time.Millisecond, 500 * time.Millisecond} {
		t.Run(d.String(), func(t *testing.T) {
			limitertest.Run(t, limitertest.Subject{
				New: func(_ *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
					lim := testkit.Must(period.New(rate, period.WithPeriod(d)))
					return lim, lim
				},
				Burst: func(r throttle.Rate) int64 { return 4 * int64(r) * int64(d) / int64(time.Second) },
				Step:  d,
			})
		})
	}
}

func TestTheRateHoldsOnCoarseTimers(t *testing.T) {
	limitertest.CheckCoarseTimers(t, func(_ *testing.T, r throttle.Rate) throttle.Limiter {
		return testkit.Must(period.New(r))
	})
}

func TestBadSettingsSayWhatToWrite(t *testing.T) {
	for _, c := range []struct {
		rate   throttle.Rate
		period time.Duration
		want   string
	}{
		{0, time.Second, "throttle.Unlimited"},
		{1, 0, "1ms to 24h"},
		{1, -time.Second, "period -1s"},
		{1, 25 * time.Hour, "1ms to 24h"},
	} {
		if _, err := period.New(c.rate, period.WithPeriod(c.period)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestACancelledGigabyteRefundsOneBudget(t *testing.T) {
	for name, wait := range map[string]func(*testing.T, *period.Limiter) error{
		"WaitN": func(t *testing.T, lim *period.Limiter) error {
			return throttle.WaitN(testkit.For(t, time.Minute+time.Millisecond), lim, throttle.GB)
		},
		"Throttle": func(t *testing.T, lim *period.Limiter) error {
			return lim.Throttle(testkit.For(t, time.Minute+time.Millisecond), throttle.GB)
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := testkit.Must(period.New(throttle.MB))
			if wait(t, lim) == nil {
				t.Fatal("the wait succeeded")
			}
			// One byte stays behind, because the reserve must remain positive.
			testkit.Near(t, "next grant", testkit.Must(lim.Take(t.Context(), throttle.GB)), 500*throttle.KB-1, 0)
		})
	}
}

func TestANilLimiterLimitsNothing(t *testing.T) {
	var lim *period.Limiter
	testkit.OK(lim.Throttle(t.Context(), throttle.GB))
	testkit.Near(t, "grant", testkit.Must(lim.Take(t.Context(), throttle.GB)), throttle.GB, 0)
}

func TestACutFromUnlimitedLeavesABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := testkit.Must(period.New(throttle.Unlimited, period.WithPeriod(time.Minute)))
		time.Sleep(time.Second)
		testkit.OK(lim.SetRate(1000))
		testkit.Near(t, "bytes at once", testkit.Must(lim.Take(testkit.For(t, time.Second), throttle.MB)), 59_999, 0)
	})
}
