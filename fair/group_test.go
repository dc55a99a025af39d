package fair_test

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAPauseHoldsTheCallersBehindALeaderThatGivesUp(t *testing.T) {
	for name, wrap := range map[string]func(throttle.Limiter) throttle.Limiter{
		"a bucket":               func(lim throttle.Limiter) throttle.Limiter { return lim },
		"a limiter from outside": func(lim throttle.Limiter) throttle.Limiter { return struct{ throttle.Limiter }{lim} },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			parent := newBucket(throttle.MB)
			g := fair.New(wrap(parent))
			var wg sync.WaitGroup
			wg.Go(func() { _, _ = share(g, 1000).Take(testkit.For(t, 15*time.Millisecond), 10_000) })
			synctest.Wait()
			// This caller gets a tenth of the first grant. The rest stays in hand, and is too little for the leader.
			testkit.Must(share(g, 1).Take(t.Context(), 1000))
			wg.Go(func() {
				took := testkit.Timed(func() { testkit.Must(share(g, 1).Take(t.Context(), 5000)) })
				testkit.Within(t, "wait", took, time.Second, 1100*time.Millisecond)
			})
			synctest.Wait()
			parent.Pause()
			time.Sleep(time.Second)
			parent.Resume()
			wg.Wait()
		})
	}
}

// perRequest is a limiter from outside that grants any request whole, after a millisecond.
type perRequest struct {
	throttle.Limiter
	largest atomic.Int64
}

func (*perRequest) Chunk() int { return math.MaxInt }

func (p *perRequest) Take(_ context.Context, n int) (int, error) {
	if n > 0 {
		p.largest.Store(max(p.largest.Load(), int64(n)))
		time.Sleep(time.Millisecond)
	}
	return n, nil
}

func TestAParentWithAHugeChunkIsAskedForNoMoreThanTheLargest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := &perRequest{Limiter: throttle.Chain()}
		g := fair.New(parent)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { testkit.OK(throttle.WaitN(t.Context(), share(g, 1), throttle.MB)) })
		}
		wg.Wait()
		testkit.Within(t, "largest request", parent.largest.Load(), 1, 4*throttle.MiB)
	})
}

// It can fail only where an int has 32 bits.
func TestAGroupRefundsMoreThanAnIntHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(throttle.MB, bucket.WithBurst(1<<40))
		g := fair.New(parent)
		s := share(g, 1)
		for range 5 {
			testkit.OK(throttle.WaitN(t.Context(), parent, throttle.GiB))
		}
		s.PutInHand(5 * throttle.GiB)
		s.RingAlarm()
		testkit.Near(t, "bytes not refunded", parent.Stats().Bytes, 0, 0)
	})
}
