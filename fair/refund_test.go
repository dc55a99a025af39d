package fair_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

// keepRefunding takes from lim until the test ends. It counts a percentage of each grant in used, and refunds the rest.
func keepRefunding(t *testing.T, used *stream, lim throttle.Limiter, percent int) {
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for {
			n, err := lim.Take(t.Context(), 32*throttle.KiB)
			if err != nil {
				return
			}
			kept := max(1, n*percent/100)
			lim.Refund(n - kept)
			used.bytes.Add(int64(kept))
		}
	})
}

func TestRefundedBytesDoNotCountAgainstAShare(t *testing.T) {
	testkit.Simulation(t)
	for depth := range 3 {
		for _, streams := range []int{1, 2, 5} {
			for _, percent := range []int{50, 10} {
				name := fmt.Sprintf("%d streams under %d inner groups use %d%%", streams, depth, percent)
				testkit.Virtual(t, name, func(t *testing.T) {
					outer := fair.New(newBucket(throttle.MB))
					refunding := share(outer, 1)
					next := func() *fair.Share { return refunding }
					for range depth {
						inner := fair.New(next())
						next = func() *fair.Share { return share(inner, 1) }
					}
					used := new(stream)
					for range streams {
						keepRefunding(t, used, next(), percent)
					}
					plain := start(t, share(outer, 1), 32*throttle.KiB, 0)
					time.Sleep(100 * time.Millisecond)
					rates := ratesOver(2*time.Second, used, plain)
					testkit.Near(t, "rate of the share that refunds", rates[0], 500_000, 0.03)
					testkit.Near(t, "rate of the other share", rates[1], 500_000, 0.03)
				})
			}
		}
	}
}

func TestALargeRefundDoesNotShutTheOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		s := share(g, 1)
		start(t, s, throttle.MiB, 0)
		other := start(t, share(g, 1), throttle.MiB, 0)
		time.Sleep(10*time.Second + time.Millisecond)
		s.Refund(4 * throttle.MB)
		testkit.Near(t, "rate of the other share", ratesOver(time.Second, other)[0], 500_000, 0.1)
	})
}

// A parent may drop refunds, so the group gives back its bytes in hand only after a deep cut.
func TestSmallChangesOfTheRateLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, both := newBucket(throttle.MB), new(stream)
		g := fair.New(refundless{parent})
		keepWriting(t.Context(), t, both, share(g, 1), 7000)
		keepWriting(t.Context(), t, both, share(g, 2), throttle.MiB)
		for i := range throttle.Rate(100) {
			testkit.OK(parent.SetRate(throttle.MB - i%2*1000))
			time.Sleep(20 * time.Millisecond)
		}
		testkit.Near(t, "bytes of both", both.bytes.Load(), 2_000_000, 0.03)
	})
}
