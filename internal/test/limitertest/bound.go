package limitertest

import (
	"context"
	"flag"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// Check is rapid.Check with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		testkit.OK(flag.Set("rapid.seed", "1"))
		testkit.OK(flag.Set("rapid.nofailfile", "true"))
	}
	rapid.Check(t, property)
}

// A call is one step of a stream.
type call struct {
	Idle, Timeout time.Duration
	N, Repeat     int
	RefundPercent int
}

// A change is one step of whoever steers. Rate zero is a pause.
type change struct {
	After time.Duration
	Rate  throttle.Rate
}

func durations(most time.Duration) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(0, most.Microseconds()), func(us int64) time.Duration {
		return time.Duration(us) * time.Microsecond
	})
}

const (
	maxRequest = 30_000
	maxRate    = 1_000_000
)

var (
	rates = rapid.SampledFrom([]throttle.Rate{777, 10_000, 123_457, maxRate})
	calls = rapid.Custom(func(t *rapid.T) call {
		return call{
			Idle:          durations(2*time.Second).Draw(t, "idle"),
			Timeout:       time.Second - durations(time.Second).Draw(t, "haste"),
			N:             rapid.IntRange(0, maxRequest).Draw(t, "n"),
			Repeat:        rapid.IntRange(1, 30).Draw(t, "repeat"),
			RefundPercent: rapid.SampledFrom([]int{0, 0, 30, 100}).Draw(t, "refund"),
		}
	})
	changes = rapid.Custom(func(t *rapid.T) change {
		return change{durations(time.Second).Draw(t, "after"), rapid.OneOf(rates, rapid.Just[throttle.Rate](0)).Draw(t, "rate")}
	})
)

// An audit checks every window at once. What the windows that end now have moved beyond their rate is at most level,
// the level of a leaky bucket that drains at the rate in force.
type audit struct {
	mu          sync.Mutex
	at          time.Time
	rate        throttle.Rate
	level, peak float64
}

func (a *audit) record(n int, change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.level = max(0, a.level-float64(a.rate)*time.Since(a.at).Seconds()) + float64(n)
	a.at, a.peak = time.Now(), max(a.peak, a.level)
	change()
}

// CheckBound is the part of the suite that checks the window bound, on seeded random schedules.
func CheckBound(t *testing.T, s Subject) {
	Check(t, func(rt *rapid.T) {
		top := rates.Draw(rt, "rate")
		streams := rapid.SliceOfN(rapid.SliceOfN(calls, 1, 6), 1, 12).Draw(rt, "streams")
		steering := rapid.SliceOfN(changes, 0, 8).Draw(rt, "changes")
		a := audit{rate: top}
		synctest.Test(t, func(t *testing.T) {
			lim, control := s.New(t, top)
			var wg sync.WaitGroup
			for _, stream := range streams {
				wg.Go(func() { a.run(t.Context(), lim, stream) })
			}
			if control != nil {
				top = max(top, a.steer(control, steering))
			}
			wg.Wait()
		})
		bound := s.Burst(top) + 1 // for the audit's rounding
		if s.PaysLater {
			bound += maxRequest
		}
		if a.peak > float64(bound) {
			rt.Fatalf("a window moved %.0f bytes beyond its rate, and the bound is %d", a.peak, bound)
		}
	})
}

func (a *audit) run(ctx context.Context, lim throttle.Limiter, stream []call) {
	for _, c := range stream {
		time.Sleep(c.Idle)
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		for range c.Repeat {
			n, _ := lim.Take(ctx, c.N)
			refund := n * c.RefundPercent / 100
			lim.Refund(refund)
			a.record(n-refund, func() {})
		}
		cancel()
	}
}

// steer makes the changes, and returns the highest rate among them.
func (a *audit) steer(control Control, steering []change) (top throttle.Rate) {
	for _, c := range steering {
		time.Sleep(c.After)
		a.record(0, func() {
			a.rate = c.Rate
			if c.Rate == 0 {
				control.Pause()
				return
			}
			testkit.OK(control.SetRate(c.Rate))
			control.Resume()
		})
		top = max(top, c.Rate)
	}
	return top
}
