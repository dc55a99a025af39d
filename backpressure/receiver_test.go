package backpressure_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func ownSize(n int) int { return n }

// flood stores item until that fails, and returns how often it was accepted.
func flood(ctx context.Context, r *backpressure.Receiver[int], item int) (accepted int) {
	for r.Store(ctx, item) == nil {
		accepted++
	}
	return accepted
}

// A course is a run against a consumer that handles 2,000, 500 and 4,000 items a second, for a minute each. To be
// quick, one stored value can stand for several items.
type course struct {
	used        float64       // of the consumer's capacity
	settled     time.Duration // from the first slowdown to the last delay of an interval or more in that minute
	mostPending int64
	heap        int64 // at the end, before the receiver is closed
}

func runCourse(t *testing.T, laps, weight int, opts ...backpressure.Option) (c course) {
	start, length := time.Now(), time.Duration(laps)*3*time.Minute
	var pending atomic.Int64
	var handled int
	process := func(_ context.Context, items []int) error {
		c.mostPending = max(c.mostPending, pending.Load())
		for part := range slices.Chunk(items, 20/weight) {
			capacity := []time.Duration{2000, 500, 4000}[time.Since(start)/time.Minute%3]
			if time.Sleep(time.Duration(weight*len(part)) * time.Second / capacity); time.Since(start) <= length {
				handled += weight * len(part)
			}
		}
		pending.Add(-int64(len(items)))
		return nil
	}
	report := backpressure.WithReport(func(d backpressure.Decision) {
		if at := d.Batch.Finished.Sub(start) - time.Minute; at < time.Minute && d.Batch.SchedulingDelay >= time.Second {
			c.settled = at
		}
	})
	r := testkit.Must(backpressure.NewReceiver(time.Second, ownSize, process, append(opts, report, backpressure.WithMaxBatch(10_000))...))
	for ctx := testkit.For(t, length); r.Store(ctx, weight) == nil; {
		pending.Add(1)
	}
	heap := testkit.Heap()
	testkit.Must(r.Close(t.Context()))
	c.heap = heap
	c.used = float64(handled) / float64(laps*60*6500)
	t.Logf("%d laps: %+v", laps, c)
	return c
}

func TestTheRateFollowsTheConsumer(t *testing.T) {
	testkit.Simulation(t)
	for name, opts := range map[string][]backpressure.Option{"no initial rate": nil, "initial rate": {backpressure.WithInitialRate(1000)}} {
		testkit.Virtual(t, name, func(t *testing.T) {
			c := runCourse(t, 1, 5, opts...)
			testkit.Within(t, "capacity used", c.used, 0.93, 1)
			testkit.Within(t, "time to settle", c.settled, time.Second, 30*time.Second)
		})
	}
	testkit.Virtual(t, "memory is flat", func(t *testing.T) {
		short := runCourse(t, 1, 20, backpressure.WithInitialRate(1000))
		long := runCourse(t, 10, 20, backpressure.WithInitialRate(1000))
		// The short run lacks the step from 4,000 down to 2,000, at which four batches of 200 values can be held.
		testkit.Within(t, "most values held", long.mostPending, short.mostPending, 800)
		testkit.Within(t, "heap", long.heap, 0, short.heap+100*throttle.KB)
	})
}

func TestABacklogIsNotSwallowed(t *testing.T) {
	testkit.Simulation(t)
	stuck := func(ctx context.Context, _ []int) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for name, c := range map[string]struct {
		size func(int) int
		opts []backpressure.Option
		want int
	}{
		"the initial rate holds": {ownSize, []backpressure.Option{backpressure.WithInitialRate(throttle.MB)}, 10},
		"items are bounded":      {nil, nil, 4 * 10_000},
		"bytes are bounded":      {ownSize, nil, 4 * (16 * throttle.MiB / 100_000)},
		"the bounds can be set":  {ownSize, []backpressure.Option{backpressure.WithMaxBatch(1), backpressure.WithMaxPending(5)}, 7},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			r := testkit.Must(backpressure.NewReceiver(time.Second, c.size, stuck, c.opts...))
			testkit.Near(t, "items accepted", flood(testkit.For(t, 1001*time.Millisecond), r, 100_000), c.want, 0)
			if left, err := r.Close(testkit.For(t, time.Second)); len(left) != c.want || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Close handed back %d items, with %v", len(left), err)
			}
		})
	}
}

func TestAStalledConsumerDoesNotStrandTheProducer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// At the floor of 100 B/s, one item would take a quarter of an hour.
		var batches int
		var floor, lifted time.Time
		r := testkit.Must(backpressure.NewReceiver(100*time.Millisecond, ownSize, func(_ context.Context, items []int) error {
			if batches++; batches == 20 {
				time.Sleep(3 * time.Second)
			}
			time.Sleep(time.Duration(len(items)) * 10 * time.Millisecond)
			return nil
		}, backpressure.WithInitialRate(throttle.MB), backpressure.WithReport(func(d backpressure.Decision) {
			if d.Rate == 100 {
				floor = time.Now()
			} else if !floor.IsZero() && lifted.IsZero() {
				lifted = time.Now()
			}
		})))
		var stored []time.Time
		for ctx := testkit.For(t, 10*time.Second); r.Store(ctx, 100_000) == nil; {
			stored = append(stored, time.Now())
		}
		testkit.Must(r.Close(t.Context()))
		next := slices.IndexFunc(stored, lifted.Before)
		if floor.IsZero() || lifted.IsZero() || next < 0 {
			t.Fatalf("floor at %v, lifted at %v, next item %d", floor, lifted, next)
		}
		testkit.Within(t, "time at the floor", lifted.Sub(floor), 0, 100*time.Millisecond)
		testkit.Within(t, "wait after the rise", stored[next].Sub(lifted), 0, 10*time.Millisecond)
	})
}

func TestStoppingEndsAWaitingStore(t *testing.T) {
	failure := errors.New("disk full")
	for want, stop := range map[error]func(*backpressure.Receiver[int]){
		backpressure.ErrClosed: func(r *backpressure.Receiver[int]) { _, _ = r.Close(context.Background()) },
		failure:                func(*backpressure.Receiver[int]) {},
	} {
		testkit.Virtual(t, want.Error(), func(t *testing.T) {
			r := testkit.Must(backpressure.NewReceiver(time.Second, ownSize, func(context.Context, []int) error { return failure },
				backpressure.WithInitialRate(100)))
			testkit.OK(r.Store(t.Context(), 1))
			time.AfterFunc(500*time.Millisecond, func() { stop(r) })
			start := time.Now()
			if err := r.Store(t.Context(), throttle.GB); !errors.Is(err, want) || time.Since(start) > time.Second {
				t.Errorf("Store: %v after %v", err, time.Since(start))
			}
		})
	}
}

func TestAcceptedItemsAreProcessedOnceInOrderOrHandedBack(t *testing.T) {
	limitertest.Check(t, func(rt *rapid.T) {
		draw := func(name string, most int) int { return rapid.IntRange(1, most).Draw(rt, name) }
		producers, failAt, work, closeAt := draw("producers", 4), draw("fail", 40), draw("work", 300), draw("close", 3000)
		opts := []backpressure.Option{backpressure.WithMaxBatch(draw("batch", 30)), backpressure.WithMaxPending(draw("pending", 3))}
		patience := draw("patience", 1000)
		accepted, seen := make([]int, producers), make([]int, producers)
		var all [][2]int
		synctest.Test(t, func(t *testing.T) {
			r := testkit.Must(backpressure.NewReceiver(100*time.Millisecond, nil, func(_ context.Context, items [][2]int) error {
				time.Sleep(ms(int64(work)))
				if failAt--; failAt == 0 {
					return errors.New("failed")
				}
				all = append(all, items...)
				return nil
			}, opts...))
			var wg sync.WaitGroup
			for p := range producers {
				wg.Go(func() {
					for r.Store(t.Context(), [2]int{p, accepted[p]}) == nil {
						accepted[p]++
					}
				})
			}
			time.Sleep(ms(int64(closeAt)))
			left, err := r.Close(testkit.For(t, ms(int64(patience))))
			again, _ := r.Close(t.Context())
			if (err == nil) != (len(left) == 0) {
				t.Errorf("Close handed back %d items, with %v", len(left), err)
			}
			wg.Wait()
			all = slices.Concat(all, left, again)
		})
		for _, item := range all {
			if seen[item[0]]++; seen[item[0]] != item[1]+1 {
				rt.Fatalf("item %v is out of place", item)
			}
		}
		if !slices.Equal(seen, accepted) {
			rt.Fatalf("saw %v items of %v", seen, accepted)
		}
	})
}

func TestProducersWaitForRoomInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(context.Context, []int) error { time.Sleep(100 * time.Millisecond); return nil }
		r := testkit.Must(backpressure.NewReceiver(time.Second, nil, slow, backpressure.WithEnabled(false), backpressure.WithMaxBatch(10)))
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 200 {
					testkit.Within(t, "wait", testkit.Timed(func() { testkit.OK(r.Store(t.Context(), 1)) }), 0, 100*time.Millisecond)
				}
			})
		}
		wg.Wait()
		testkit.Must(r.Close(t.Context()))
	})
}

func TestEachBatchIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports, items int64
		slow := func(context.Context, []int) error { time.Sleep(time.Second); return nil }
		r := testkit.Must(backpressure.NewReceiver(time.Second, nil, slow, backpressure.WithMaxBatch(1),
			backpressure.WithReport(func(d backpressure.Decision) { reports, items = reports+1, items+d.Batch.Size })))
		testkit.OK(errors.Join(r.Store(t.Context(), 1), r.Store(t.Context(), 2)))
		time.Sleep(time.Minute)
		testkit.Must(r.Close(t.Context()))
		testkit.Near(t, "decisions, with that after the idle interval", reports, 3, 0)
		testkit.Near(t, "items reported", items, 2, 0)
	})
}
