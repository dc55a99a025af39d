package bucket_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

const never = time.Duration(math.MaxInt64)

func TestTryTakeAnswersAsAllowNDoes(t *testing.T) {
	limitertest.Check(t, func(rt *rapid.T) {
		r := rapid.IntRange(1, 100*throttle.MB).Draw(rt, "rate")
		burst := rapid.IntRange(1, 2*r).Draw(rt, "burst")
		steps := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) step {
			gap := rapid.Float64Range(0, 1).Draw(rt, "gap") * float64(burst) / float64(r)
			return step{time.Duration(gap * 1e9), rapid.IntRange(0, burst+1+burst/10).Draw(rt, "n")}
		}), 50, 100).Draw(rt, "steps")
		synctest.Test(t, func(t *testing.T) {
			ours, theirs := bucket.MustNew(throttle.Rate(r), bucket.WithBurst(int64(burst))), rate.NewLimiter(rate.Limit(r), burst)
			for i, s := range steps {
				time.Sleep(s.Gap)
				ok, wait := ours.TryTake(s.N)
				if wait == 1 { // x/time rounds a wait of under a nanosecond down to none
					time.Sleep(wait)
					ok, wait = ours.TryTake(s.N)
				}
				if want := theirs.AllowN(time.Now(), s.N); ok != want || ok != (wait == 0) {
					t.Fatalf("rate %d, burst %d, step %d: TryTake(%d) = %v, %v, and AllowN says %v", r, burst, i, s.N, ok, wait, want)
				}
			}
		})
	})
}

func TestTryTake(t *testing.T) {
	says := func(t *testing.T, lim *bucket.Limiter, n int, want time.Duration) {
		t.Helper()
		if ok, wait := lim.TryTake(n); wait != want || ok != (want == 0) {
			t.Errorf("TryTake(%d) = %v, %v, want a wait of %v", n, ok, wait, want)
		}
	}
	for name, test := range map[string]func(*testing.T, *bucket.Limiter){
		"says exactly how long to wait": func(t *testing.T, lim *bucket.Limiter) {
			says(t, lim, 30, 30*time.Millisecond)
			time.Sleep(30*time.Millisecond - 1)
			says(t, lim, 30, 1)
			time.Sleep(time.Nanosecond)
			says(t, lim, 30, 0)
			testkit.Near(t, "bytes", lim.Stats().Bytes, 30, 0)
		},
		"never grants more than the burst": func(t *testing.T, lim *bucket.Limiter) {
			time.Sleep(time.Hour)
			says(t, lim, 51, never)
			says(t, lim, 50, 0)
		},
		"grants nothing during a pause": func(t *testing.T, lim *bucket.Limiter) {
			time.Sleep(time.Hour)
			lim.Pause()
			says(t, lim, 0, never)
			says(t, lim, 1, never)
		},
		"waits for a charge, also for nothing": func(t *testing.T, lim *bucket.Limiter) {
			says(t, lim, -1, 0)
			lim.Charge(1000)
			says(t, lim, 0, time.Second)
		},
		"does not overtake, and counts the line": func(t *testing.T, lim *bucket.Limiter) {
			for range 3 {
				go func() { testkit.Must(lim.Take(t.Context(), throttle.MB)) }()
			}
			time.Sleep(5 * time.Millisecond)
			lim.Charge(100)
			says(t, lim, 1, 126*time.Millisecond)
			time.Sleep(126 * time.Millisecond)
			says(t, lim, 1, 0)
		},
		"grants anything without a limit": func(t *testing.T, lim *bucket.Limiter) {
			testkit.OK(lim.SetRate(throttle.Unlimited))
			says(t, lim, math.MaxInt, 0)
			says(t, nil, math.MaxInt, 0)
			says(t, new(bucket.Limiter), math.MaxInt, 0)
		},
		"pays later as Guava does": func(t *testing.T, _ *bucket.Limiter) {
			lim := bucket.MustNew(1000, bucket.WithPayLater())
			says(t, lim, 5000, 0)
			says(t, lim, 1, 5*time.Second)
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) { test(t, bucket.MustNew(1000)) })
	}
}
