package nice_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
	"github.com/throttle/throttle/timetable"
)

const ms = time.Millisecond

var _ timetable.Target = (*nice.Limiter)(nil)

func TestConformance(t *testing.T) {
	limitertest.Run(t, limitertest.Subject{
		New: func(_ *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
			lim := testkit.Must(nice.New(rate))
			return lim, lim
		},
		Burst: func(r throttle.Rate) int64 { return int64(r) / 20 },
	})
}

func TestANilOrZeroLimiterLimitsNothing(t *testing.T) {
	for _, lim := range []*nice.Limiter{nil, {}} {
		testkit.Virtual(t, "", func(t *testing.T) {
			lim.Observe(time.Second)
			lim.Pause()
			limitertest.CheckZero(t, lim)
			if err := lim.WatchReads(nil); err == nil || !strings.Contains(err.Error(), "with New") {
				t.Errorf("WatchReads = %v", err)
			}
		})
	}
}

func TestBadSettingsSayWhatToWrite(t *testing.T) {
	for want, c := range map[string]struct {
		ceiling throttle.Rate
		opts    []nice.Option
	}{
		"throttle.Unlimited":          {0, nil},
		"target -1s is not":           {throttle.MB, []nice.Option{nice.WithTarget(-time.Second)}},
		"floor 0 is out of range":     {throttle.MB, []nice.Option{nice.WithFloor(0)}},
		"give a rate of at least 1":   {throttle.Unlimited, []nice.Option{nice.WithFloor(throttle.Unlimited)}},
		"2MB/s, is above the ceiling": {throttle.MB, []nice.Option{nice.WithFloor(2 * throttle.MB)}},
	} {
		if _, err := nice.New(c.ceiling, c.opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// run writes for d under lim, which observes delay every 20 ms.
func run(t *testing.T, lim *nice.Limiter, d time.Duration, delay func() time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			_, _ = io.Copy(throttle.NewWriter(io.Discard, lim, throttle.WithContext(ctx)), testkit.Zeros{})
		})
	}
	for ; ctx.Err() == nil; time.Sleep(20 * ms) {
		lim.Observe(delay())
	}
	wg.Wait()
}

func steady(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func TestTheRateMovesBetweenTheFloorAndTheCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const floor, ceiling = 30 * throttle.KB, throttle.MB
		lim := testkit.Must(nice.New(ceiling, nice.WithFloor(floor)))
		testkit.Near(t, "rate before any delay", lim.Rate(), ceiling, 0)
		run(t, lim, time.Second, steady(-time.Hour)) // from a clock that is an hour off
		testkit.Near(t, "rate on an idle link", lim.Rate(), ceiling, 0)
		run(t, lim, 2*time.Second, steady(-time.Hour+100*ms))
		testkit.Near(t, "rate on a busy link", lim.Rate(), floor, 0)
		time.Sleep(time.Hour)
		testkit.Must(lim.Take(t.Context(), 1))
		testkit.Near(t, "rate after a time without delays", lim.Rate(), floor, 0)

		testkit.OK(lim.SetRate(1000))
		testkit.Near(t, "rate under a ceiling below the floor", lim.Rate(), 1000, 0)
		testkit.OK(lim.SetRate(2 * ceiling))
		testkit.Near(t, "rate just after a rise of the ceiling", lim.Rate(), floor, 0)
		run(t, lim, 3*time.Second, steady(-time.Hour))
		testkit.Near(t, "rate in the end", lim.Rate(), 2*ceiling, 0)
	})
}

func TestATargetAllowsThatMuchDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := testkit.Must(nice.New(throttle.MB, nice.WithTarget(50*ms)))
		run(t, lim, 200*ms, steady(20*ms))
		run(t, lim, time.Second, steady(65*ms))
		testkit.Near(t, "rate", lim.Rate(), throttle.MB, 0)
	})
}

func TestOfSeveralDelaysInAStepTheLeastCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, late := testkit.Must(nice.New(throttle.MB)), true
		run(t, lim, time.Second, func() time.Duration {
			if late = !late; late {
				return 100 * ms
			}
			return 20 * ms
		})
		testkit.Near(t, "rate", lim.Rate(), throttle.MB, 0)
	})
}

// A bubble ends only when its goroutines have, and its clock jumps to any timer that is running.
func TestAnIdleLimiterIsCollected(t *testing.T) {
	collected := make(chan struct{})
	synctest.Test(t, func(t *testing.T) {
		lim := testkit.Must(nice.New(throttle.MB))
		runtime.AddCleanup(lim, func(c chan struct{}) { close(c) }, collected)
		run(t, lim, time.Second, steady(20*ms))
		before := lim.Rate()
		time.Sleep(time.Hour)
		testkit.Near(t, "rate after an idle hour", lim.Rate(), before, 0)
	})
	testkit.Eventually(t, "the limiter is collected", func() bool {
		runtime.GC()
		select {
		case <-collected:
			return true
		default:
			return false
		}
	})
}

func TestWhatHasNoRoundTripsIsUnsupported(t *testing.T) {
	pipe, _ := net.Pipe()
	tcp, _ := testkit.TCPPair(t)
	conns := map[string]net.Conn{"a pipe": pipe, "a hidden socket": struct{ net.Conn }{tcp}}
	if runtime.GOOS != "linux" {
		conns["TCP"] = tcp
	}
	for name, c := range conns {
		lim := testkit.Must(nice.New(throttle.MB))
		for _, err := range []error{lim.WatchWrites(c), lim.WatchReads(c)} {
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s: got %v", name, err)
			}
		}
		testkit.Near(t, "rate", lim.Rate(), throttle.MB, 0)
	}
}
