package bucket_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestConformance(t *testing.T) {
	for name, c := range map[string]struct {
		opts     []bucket.Option
		burst    func(throttle.Rate) int64
		payLater bool
	}{
		"default":    {nil, func(r throttle.Rate) int64 { return int64(r) / 20 }, false},
		"burst":      {[]bucket.Option{bucket.WithBurst(4096)}, func(throttle.Rate) int64 { return 4096 }, false},
		"burst time": {[]bucket.Option{bucket.WithBurstTime(time.Second)}, func(r throttle.Rate) int64 { return int64(r) }, false},
		"pay later":  {[]bucket.Option{bucket.WithPayLater()}, func(r throttle.Rate) int64 { return int64(r) / 20 }, true},
	} {
		t.Run(name, func(t *testing.T) {
			limitertest.Run(t, limitertest.Subject{
				New: func(_ *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
					lim := testkit.Must(bucket.New(rate, c.opts...))
					return lim, lim
				},
				Burst: c.burst, PaysLater: c.payLater,
			})
		})
	}
}

func waitN(t *testing.T, lim throttle.Limiter, n int) time.Duration {
	return testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, n)) })
}

func TestBadSettingsSayWhatToWrite(t *testing.T) {
	for _, c := range []struct {
		rate throttle.Rate
		opts []bucket.Option
		want string
	}{
		{0, nil, "throttle.Unlimited"},
		{-1, nil, "rate -1"},
		{1, []bucket.Option{bucket.WithBurst(0)}, "at least 1 byte"},
		{1, []bucket.Option{bucket.WithBurstTime(-time.Second)}, "burst time -1s"},
		{1, []bucket.Option{bucket.WithBurst(1), bucket.WithBurstTime(1)}, "give one of them"},
		{1000, []bucket.Option{bucket.WithInitial(51)}, "0 to the burst, which is 50"},
		{1000, []bucket.Option{bucket.WithInitial(-1)}, "initial balance -1"},
	} {
		if _, err := bucket.New(c.rate, c.opts...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestTiming(t *testing.T) {
	for _, rate := range []throttle.Rate{1, 3, 19, 10_007, 333_333_333} {
		testkit.Virtual(t, fmt.Sprintf("N bytes take N over %d", rate), func(t *testing.T) {
			lim := testkit.Must(bucket.New(rate))
			testkit.Near(t, "time", waitN(t, lim, 6*int(rate)), 6*time.Second, 1e-7)
		})
	}
	for _, idle := range []time.Duration{3 * time.Second, 1000 * time.Hour} {
		testkit.Virtual(t, fmt.Sprint("one burst is saved in ", idle), func(t *testing.T) {
			lim := testkit.Must(bucket.New(throttle.MiB))
			time.Sleep(idle)
			testkit.Near(t, "time", waitN(t, lim, 3*throttle.MiB), 2950*time.Millisecond, 1e-7)
		})
	}
	testkit.Virtual(t, "a raise reaches a waiter", func(t *testing.T) {
		lim := testkit.Must(bucket.New(1000))
		time.AfterFunc(100*time.Millisecond, func() { testkit.OK(lim.SetRate(throttle.MB)) })
		testkit.Near(t, "time", waitN(t, lim, 2000), 101900*time.Microsecond, 1e-6)
		testkit.Near(t, "rate", lim.Rate(), throttle.MB, 0)
	})
	testkit.Virtual(t, "a cancelled gigabyte refunds one burst", func(t *testing.T) {
		lim := testkit.Must(bucket.New(throttle.MB))
		if throttle.WaitN(testkit.For(t, time.Minute), lim, throttle.GB) == nil {
			t.Fatal("WaitN succeeded")
		}
		testkit.Near(t, "time", waitN(t, lim, throttle.MB), 950*time.Millisecond, 1e-6)
	})
	testkit.Virtual(t, "a pause earns nothing", func(t *testing.T) {
		lim := testkit.Must(bucket.New(throttle.MB))
		lim.Pause()
		time.AfterFunc(time.Minute, lim.Resume)
		testkit.Near(t, "time", waitN(t, lim, throttle.MB), 61*time.Second, 1e-9)
	})
	testkit.Virtual(t, "the fast path does not add to the burst", func(t *testing.T) {
		lim := testkit.Must(bucket.New(throttle.MB, bucket.WithBurst(1000)))
		waitN(t, lim, 1)
		time.Sleep(time.Second)
		got := 0
		for waitN(t, lim, 1) == 0 {
			got++
		}
		testkit.Near(t, "bytes at once", got, 1000, 0)
	})
	testkit.Virtual(t, "a charge waits behind earlier callers", func(t *testing.T) {
		lim := testkit.Must(bucket.New(1000))
		time.AfterFunc(time.Millisecond, func() { lim.Charge(1000) })
		testkit.Near(t, "the earlier caller's wait", waitN(t, lim, 10), 10*time.Millisecond, 0)
		testkit.Near(t, "a later caller's wait", waitN(t, lim, 0), time.Second, 0)
	})
	testkit.Virtual(t, "a charge outlives the callers ahead of it", func(t *testing.T) {
		lim := testkit.Must(bucket.New(1000))
		for _, d := range []time.Duration{2 * time.Millisecond, time.Millisecond} {
			go func() { _, _ = lim.Take(testkit.For(t, d), 10) }()
			synctest.Wait()
		}
		lim.Charge(1000)
		testkit.Near(t, "wait", waitN(t, lim, 0), time.Second, 0)
	})
}

func TestHugeRatesNeitherOverflowNorGiveCredit(t *testing.T) {
	for _, rate := range []throttle.Rate{200 * throttle.GiB, 2048 * throttle.GiB, math.MaxInt64 - 1} {
		testkit.Virtual(t, rate.String(), func(t *testing.T) {
			lim := testkit.Must(bucket.New(rate))
			want := time.Duration(math.Ceil(4 * float64(math.MaxInt32) / float64(rate) * 1e9))
			var took time.Duration
			for range 4 {
				took += waitN(t, lim, math.MaxInt32)
			}
			testkit.Within(t, "time", took, want, want+4)
			time.Sleep(100 * 365 * 24 * time.Hour)
			testkit.OK(lim.SetRate(1000))
			testkit.Near(t, "time after a cut", waitN(t, lim, 1050), time.Second, 0)
		})
	}
}

func TestTheRateHoldsOnCoarseTimers(t *testing.T) {
	limitertest.CheckCoarseTimers(t, func(_ *testing.T, r throttle.Rate) throttle.Limiter {
		return bucket.MustNew(r)
	})
}

func TestLateTimersCostNoRate(t *testing.T) {
	testkit.Simulation(t)
	const rate = 95 * throttle.MiB
	for _, tick := range []time.Duration{time.Millisecond, 15600 * time.Microsecond} {
		for name, opts := range map[string][]bucket.Option{"default": nil, "4 KiB": {bucket.WithBurst(4096)}} {
			testkit.Virtual(t, fmt.Sprint(name, " on ", tick), func(t *testing.T) {
				testkit.StretchTimers(t, testkit.OnTicks(tick))
				lim := bucket.MustNew(rate, opts...)
				testkit.Near(t, "time", waitN(t, lim, 10*rate), 10*time.Second, 0.002)

				time.Sleep(time.Second)
				most := map[string]int{"default": rate / 20, "4 KiB": 4096}[name]
				testkit.Within(t, "grant after a rest", testkit.Must(lim.Take(t.Context(), rate)), 1, most)
			})
		}
	}
}

func TestAStoppedProcessResumesWithOneBurstAndTheLateCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testkit.StretchTimers(t, func(time.Duration) time.Duration { return time.Hour })
		lim := bucket.MustNew(throttle.MB)
		var sink testkit.Meter
		var wg sync.WaitGroup
		ctx := testkit.For(t, time.Hour+time.Microsecond)
		for range 5 {
			wg.Go(func() {
				_, _ = throttle.NewWriter(&sink, lim, throttle.WithContext(ctx)).Write(make([]byte, throttle.MB))
			})
		}
		wg.Wait()
		testkit.Within(t, "bytes", sink.Total(), 90*throttle.KB, 100*throttle.KB)
	})
}

func TestChunk(t *testing.T) {
	testkit.Simulation(t)
	for _, c := range []struct {
		rate          throttle.Rate
		opts          []bucket.Option
		waiters, want int
	}{
		{1, nil, 0, 1},
		{throttle.MB, nil, 0, 10_000},
		{throttle.MB, []bucket.Option{bucket.WithBurst(4096)}, 0, 4096},
		{throttle.MB, []bucket.Option{bucket.WithBurstTime(time.Millisecond)}, 0, 1000},
		{throttle.MB, nil, 45, 1000},
		{throttle.MB, nil, 1000, 512},
		{1000, nil, 1000, 10},
		{100 * throttle.MB, nil, 5000, 1250},
		{throttle.Unlimited, nil, 0, 4 * throttle.MiB},
	} {
		synctest.Test(t, func(t *testing.T) {
			lim := testkit.Must(bucket.New(c.rate, c.opts...))
			for range c.waiters {
				go func() { _, _ = lim.Take(t.Context(), throttle.MB) }()
			}
			synctest.Wait()
			testkit.Near(t, fmt.Sprintf("chunk at %v with %d waiting", c.rate, c.waiters), lim.Chunk(), c.want, 0)
		})
	}
}

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := testkit.Must(bucket.New(throttle.MB, bucket.WithBurst(1000)))
		waitN(t, lim, 10)
		waitN(t, lim, 10) // on the fast path
		if diff := cmp.Diff(throttle.Stats{Bytes: 20}, lim.Stats()); diff != "" {
			t.Error(diff)
		}
		lim.Refund(20)
		lim.Charge(2000)
		waitN(t, lim, 1000)
		go func() { _, _ = lim.Take(t.Context(), 1) }()
		synctest.Wait()
		want := throttle.Stats{Bytes: 3000, Refunded: 20, Waits: 2, WaitTime: 2 * time.Millisecond, Waiting: 1}
		if diff := cmp.Diff(want, lim.Stats()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAnIdleBucketHoldsNoTimer(t *testing.T) {
	lim := testkit.Must(bucket.New(1))
	lim.Charge(1 << 30)
	_, _ = lim.Take(testkit.For(t, time.Millisecond), 1)
	freed := bucket.Freed(lim)
	for range 500 { // a running timer would keep the queue alive
		if runtime.GC(); freed() {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the bucket was never collected")
}

func TestANilBucketLimitsNothing(t *testing.T) {
	var lim *bucket.Limiter
	lim.Charge(1)
	lim.Refund(1)
	testkit.Near(t, "grant", testkit.Must(lim.Take(t.Context(), lim.Chunk())), 4*throttle.MiB, 0)
}

func TestWithInitialSetsOnlyTheStart(t *testing.T) {
	for name, c := range map[string]struct {
		opts []bucket.Option
		want time.Duration
	}{
		"a burst time, half full": {[]bucket.Option{bucket.WithInitial(500), bucket.WithBurstTime(time.Second)}, 1500 * time.Millisecond},
		"a burst time, full":      {[]bucket.Option{bucket.WithBurstTime(time.Second), bucket.WithInitial(1000)}, time.Second},
		"a burst, empty":          {[]bucket.Option{bucket.WithBurst(1000), bucket.WithInitial(0)}, 2 * time.Second},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := bucket.MustNew(1000, c.opts...)
			testkit.Near(t, "time from the start", waitN(t, lim, 2000), c.want, 0)
			time.Sleep(time.Hour)
			testkit.Near(t, "time after a rest", waitN(t, lim, 2000), time.Second, 0)
		})
	}
}

func TestTheTimeInWhichAnybodyWaitsCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := bucket.MustNew(throttle.MB)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { testkit.Must(lim.Take(t.Context(), 10_000)) })
		}
		wg.Wait()
		time.Sleep(time.Second)
		testkit.Must(lim.Take(t.Context(), 10_000))
		testkit.Near(t, "the busy time of a chain", facts.Of(throttle.Chain(bucket.MustNew(throttle.GB), lim)).State().Busy, 30*time.Millisecond, 0)
	})
}
