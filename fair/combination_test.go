package fair_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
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

func TestATenantThatDividesItsShareGetsAllOfIt(t *testing.T) {
	testkit.Simulation(t)
	for name, light := range map[string]struct{ tenants, weight, size int }{
		"beside 30 light tenants":              {30, 1, 100},
		"beside a light tenant of weight 100":  {1, 100, 500},
		"beside one busy tenant and no others": {},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			top := fair.New(newBucket(5 * throttle.MB))
			undivided := start(t, share(top, 1), throttle.MiB, 0)
			for range light.tenants {
				start(t, share(top, light.weight), light.size, 10*time.Millisecond)
			}
			divided := fair.New(share(top, 1))
			bulk := start(t, share(divided, 1), throttle.MiB, 0)
			chatty := start(t, share(divided, 1), 10, time.Millisecond)
			time.Sleep(time.Second)
			rates := ratesOver(3*time.Second, undivided, bulk, chatty)
			testkit.Near(t, "rate of the divided tenant", rates[1]+rates[2], rates[0], 0.03)
			mostOfLight := float64(light.tenants * light.size * 100)
			testkit.Within(t, "rate of both busy tenants", rates[0]+rates[1]+rates[2], 0.99*(5e6-mostOfLight), 1.01*5e6)
		})
	}
}

func TestStreamsInNestedGroupsHaveATurnWithin100ms(t *testing.T) {
	testkit.Simulation(t)
	for _, widths := range [][]int{{64}, {4, 4}, {10, 10}, {4, 4, 4}, {2, 2, 2, 2, 2}} {
		testkit.Virtual(t, fmt.Sprint(widths), func(t *testing.T) {
			sinks := map[string]*gapMeter{}
			var divide func(path string, lim throttle.Limiter, widths []int)
			divide = func(path string, lim throttle.Limiter, widths []int) {
				if len(widths) == 0 {
					sinks[path] = new(gapMeter)
					keepWriting(t.Context(), t, sinks[path], lim, 200_000)
					return
				}
				g := fair.New(lim)
				for i := range widths[0] {
					divide(fmt.Sprint(path, "/", i), share(g, 1), widths[1:])
				}
			}
			divide("", newBucket(10*throttle.MB), widths)
			time.Sleep(time.Second) // the first grants are sized before all of the streams have asked
			for _, sink := range sinks {
				sink.restart()
			}
			time.Sleep(2 * time.Second)
			for path, sink := range sinks {
				if gap := sink.restart(); gap >= 100*time.Millisecond {
					t.Fatalf("stream %s waited %v for a turn, want under 100ms", path, gap)
				}
			}
		})
	}
}

// A cancellingSource ends its reader's context as it delivers a byte.
type cancellingSource struct{ cancel func() }

func (s cancellingSource) Read([]byte) (int, error) {
	s.cancel()
	return 1, nil
}

func TestKeysWhoseReadWasCutShortAreForgottenInABusyGroup(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		const keys = 20_000
		group := fair.New(newBucket(throttle.MB))
		start(t, share(group, 1), throttle.MiB, 0)
		start(t, share(group, 1), throttle.MiB, 0)
		clients := fair.NewKeyed(func(int) (throttle.Limiter, error) {
			return throttle.Chain(newBucket(clientRate), share(group, 1)), nil
		})
		for key := range keys {
			ctx, cancel := context.WithCancel(t.Context())
			r := throttle.NewReader(cancellingSource{cancel}, clients.Get(key), throttle.WithContext(ctx))
			if n, err := r.Read(make([]byte, 1)); n != 1 || err == nil {
				t.Fatalf("key %d: Read = %d, %v, want one byte and an error", key, n, err)
			}
			time.Sleep(103 * time.Microsecond)
		}
		time.Sleep(5 * time.Second)
		for range keys { // each Get examines two keys
			clients.Get(0)
			time.Sleep(103 * time.Microsecond)
		}
		runtime.GC()
		testkit.Within(t, "keys remembered", len(maps.Collect(clients.All())), 1, 1100)
	})
}

func TestAKeyThatCannotBeLookedIntoIsKeptForTenMinutes(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := newTable(func() throttle.Limiter { return struct{ throttle.Limiter }{newBucket(1000)} })
		k.Get(0)
		for range 2 { // forgets is a use too
			k.flood()
			time.Sleep(9*time.Minute + 50*time.Second)
			if k.forgets() {
				t.Error("it was forgotten within ten minutes of a use")
			}
		}
		k.flood()
		time.Sleep(10 * time.Minute)
		if !k.forgets() {
			t.Error("it was kept for longer")
		}
	})
}

// A callCounter is a sink that counts writes as well as bytes.
type callCounter struct {
	stream
	calls atomic.Int64
}

func (c *callCounter) Write(p []byte) (int, error) {
	c.calls.Add(1)
	return c.stream.Write(p)
}

func TestACrowdOverASmallBurstKeepsTheChunkFloorAndTheRate(t *testing.T) {
	testkit.Simulation(t)
	const rate, floor = 100 * throttle.MB, 1250 // 1/80,000 of the rate
	for _, shares := range []int{100, 10_000} {
		testkit.Virtual(t, fmt.Sprint(shares, " shares"), func(t *testing.T) {
			g, sink := fair.New(newBucket(rate, bucket.WithBurst(4096))), new(callCounter)
			for range shares {
				keepWriting(t.Context(), t, sink, share(g, 1), 4*throttle.MiB)
			}
			time.Sleep(50 * time.Millisecond)
			synctest.Wait()
			sink.calls.Store(0)
			testkit.Near(t, "rate of all shares", ratesOver(200*time.Millisecond, &sink.stream)[0], float64(rate), 0.02)
			testkit.Within(t, "mean size of a write", sink.bytes.Load()/max(1, sink.calls.Load()), floor, 4096)
		})
	}
}

// A panickingLimiter panics in one Take after it is armed.
type panickingLimiter struct {
	throttle.Limiter
	armed atomic.Bool
}

const parentPanic = "the parent's Take panicked"

func (l *panickingLimiter) Take(ctx context.Context, n int) (int, error) {
	if l.armed.Swap(false) {
		panic(parentPanic)
	}
	return l.Limiter.Take(ctx, n)
}

func TestAPanicOfTheParentReachesOneCallerAndTheGroupGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		streams int
		between func(throttle.Limiter) throttle.Limiter
	}{
		"a share that is alone": {1, func(parent throttle.Limiter) throttle.Limiter { return parent }},
		"shares that compete":   {4, func(parent throttle.Limiter) throttle.Limiter { return parent }},
		"nested groups":         {4, func(parent throttle.Limiter) throttle.Limiter { return share(fair.New(parent), 1) }},
		"the later link of a chain": {4, func(parent throttle.Limiter) throttle.Limiter {
			return throttle.Chain(newBucket(2*throttle.MB), parent)
		}},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			parent := &panickingLimiter{Limiter: newBucket(throttle.MB)}
			g, streams := fair.New(c.between(parent)), make([]*stream, c.streams)
			var panics atomic.Int64
			take := func(s *fair.Share) int {
				defer func() {
					if value := recover(); value == parentPanic {
						panics.Add(1)
					} else if value != nil {
						t.Errorf("recovered %v, want the parent's value", value)
					}
				}()
				n, _ := s.Take(t.Context(), throttle.MiB)
				return n
			}
			var wg sync.WaitGroup
			t.Cleanup(wg.Wait)
			for i := range streams {
				streams[i] = new(stream)
				s := share(g, 1)
				wg.Go(func() {
					for t.Context().Err() == nil {
						streams[i].bytes.Add(int64(take(s)))
					}
				})
			}
			for range 10 {
				parent.armed.Store(true)
				time.Sleep(103 * time.Millisecond)
			}
			testkit.Near(t, "panics recovered", panics.Load(), 10, 0)
			for i, rate := range ratesOver(5*time.Second, streams...) {
				testkit.Near(t, fmt.Sprint("rate of stream ", i), rate, 1e6/float64(c.streams), 0.03)
			}
		})
	}
}

// countingBucket and countingShare are user's types that embed a limiter of the module and override its Take.
type (
	countingBucket struct {
		*bucket.Limiter
		seen *atomic.Int64
	}
	countingShare struct {
		*fair.Share
		seen *atomic.Int64
	}
)

func (c countingBucket) Take(ctx context.Context, n int) (int, error) {
	granted, err := c.Limiter.Take(ctx, n)
	c.seen.Add(int64(granted))
	return granted, err
}

func (c countingShare) Take(ctx context.Context, n int) (int, error) {
	granted, err := c.Share.Take(ctx, n)
	c.seen.Add(int64(granted))
	return granted, err
}

func TestATypeThatOverridesTakeSeesEveryByte(t *testing.T) {
	const size, calls = 64, 200
	fast := func() *bucket.Limiter { return newBucket(throttle.GB) }
	types := map[string]func(*atomic.Int64) throttle.Limiter{
		"a bucket": func(seen *atomic.Int64) throttle.Limiter { return countingBucket{fast(), seen} },
		"a share":  func(seen *atomic.Int64) throttle.Limiter { return countingShare{share(fair.New(fast()), 1), seen} },
	}
	places := map[string]func(throttle.Limiter) throttle.Limiter{
		"used directly":       func(lim throttle.Limiter) throttle.Limiter { return lim },
		"first in a chain":    func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(lim, fast()) },
		"last in a chain":     func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(fast(), lim) },
		"under a group":       func(lim throttle.Limiter) throttle.Limiter { return share(fair.New(lim), 1) },
		"as a key":            asKey,
		"as a key in a chain": func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(asKey(lim), fast()) },
	}
	directions := map[string]func(throttle.Limiter) func([]byte) (int, error){
		"writes": func(lim throttle.Limiter) func([]byte) (int, error) { return throttle.NewWriter(io.Discard, lim).Write },
		"reads": func(lim throttle.Limiter) func([]byte) (int, error) {
			return throttle.NewReader(testkit.Zeros{}, lim).Read
		},
	}
	for typeName, embed := range types {
		for placeName, place := range places {
			for direction, open := range directions {
				testkit.Virtual(t, direction+" with "+typeName+" "+placeName, func(t *testing.T) {
					var seen atomic.Int64
					move, p := open(place(embed(&seen))), make([]byte, size)
					time.Sleep(time.Second) // the buckets fill, so that no call waits
					var moved int64
					for call := range calls {
						moved += int64(testkit.Must(move(p)))
						if seen.Load() != moved {
							t.Fatalf("after call %d, Take has granted %d bytes and %d have moved", call, seen.Load(), moved)
						}
					}
				})
			}
		}
	}
}
