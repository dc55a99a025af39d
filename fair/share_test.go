package fair_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func newBucket(rate throttle.Rate, opts ...bucket.Option) *bucket.Limiter {
	return testkit.Must(bucket.New(rate, opts...))
}

func share(g *fair.Group, weight int) *fair.Share { return testkit.Must(g.Share(weight)) }

// conforms runs the suite on a limiter that wrap puts in front of a bucket.
func conforms(t *testing.T, wrap func(throttle.Limiter) throttle.Limiter) {
	limitertest.Run(t, limitertest.Subject{
		New: func(_ *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
			parent := newBucket(rate)
			return wrap(parent), parent
		},
		Burst: func(r throttle.Rate) int64 { return int64(r)/20 + int64(r)/100 }, // and a chunk in hand
	})
}

func TestTheRateHoldsOnCoarseTimers(t *testing.T) {
	limitertest.CheckCoarseTimers(t, func(_ *testing.T, r throttle.Rate) throttle.Limiter {
		return throttle.Chain(newBucket(r), share(fair.New(share(fair.New(newBucket(r)), 3)), 1))
	})
}

func TestConformance(t *testing.T) {
	t.Run("share", func(t *testing.T) {
		conforms(t, func(parent throttle.Limiter) throttle.Limiter { return share(fair.New(parent), 3) })
	})
	t.Run("nested", func(t *testing.T) {
		conforms(t, func(parent throttle.Limiter) throttle.Limiter { return share(fair.New(share(fair.New(parent), 3)), 1) })
	})
	t.Run("many shares", func(t *testing.T) {
		limitertest.CheckBound(t, limitertest.Subject{
			New: func(_ *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
				parent := newBucket(rate)
				g := fair.New(parent)
				return &rota{shares: []*fair.Share{share(g, 1), share(g, 1), share(g, 2), share(g, 50)}}, parent
			},
			Burst: func(r throttle.Rate) int64 { return 2*(int64(r)/20) + 2*(int64(r)/100) },
		})
	})
}

// A rota passes each call to the next of its shares.
type rota struct {
	shares []*fair.Share
	calls  atomic.Int32
}

func (r *rota) next() *fair.Share                            { return r.shares[int(r.calls.Add(1))%len(r.shares)] }
func (r *rota) Take(ctx context.Context, n int) (int, error) { return r.next().Take(ctx, n) }
func (r *rota) Charge(n int)                                 { r.next().Charge(n) }
func (r *rota) Refund(n int)                                 { r.next().Refund(n) }
func (r *rota) Chunk() int                                   { return r.next().Chunk() }

var zeros = make([]byte, 4*throttle.MiB)

// A stream counts what a writer gets until the test ends.
type stream struct{ bytes atomic.Int64 }

func (s *stream) Write(p []byte) (int, error) {
	s.bytes.Add(int64(len(p)))
	return len(p), nil
}

// start writes size bytes at a time, with a rest after each write.
func start(t *testing.T, lim throttle.Limiter, size int, rest time.Duration) *stream {
	s := new(stream)
	w := throttle.NewWriter(s, lim, throttle.WithContext(t.Context()))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for err := error(nil); err == nil; time.Sleep(rest) {
			_, err = w.Write(zeros[:size])
		}
	})
	return s
}

// gets checks that in the next 5 s each stream gets its rate, to within 3%. The count begins once every stream has
// asked, since one that runs first is alone and may take the parent's saved burst.
func gets(t testing.TB, want map[*stream]float64) {
	t.Helper()
	synctest.Wait()
	for s := range want {
		s.bytes.Store(0)
	}
	time.Sleep(5 * time.Second)
	for s, rate := range want {
		testkit.Near(t, "rate", float64(s.bytes.Load())/5, rate, 0.03)
	}
}

func TestWriteSizeDoesNotMatter(t *testing.T) {
	testkit.Simulation(t)
	const rate = throttle.MB
	for name, parent := range map[string]func() throttle.Limiter{
		"bucket":      func() throttle.Limiter { return newBucket(rate) },
		"small burst": func() throttle.Limiter { return newBucket(rate, bucket.WithBurst(4096)) },
		"tiny burst":  func() throttle.Limiter { return newBucket(rate, bucket.WithBurst(300)) },
		"long period": func() throttle.Limiter {
			return testkit.Must(period.New(rate, period.WithPeriod(2500*time.Millisecond)))
		},
		"long burst": func() throttle.Limiter { return newBucket(rate, bucket.WithBurstTime(time.Second)) },
		"pay later":  func() throttle.Limiter { return newBucket(rate, bucket.WithPayLater()) },
		"period":     func() throttle.Limiter { return testkit.Must(period.New(rate)) },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			g, want := fair.New(parent()), map[*stream]float64{}
			for _, size := range []int{throttle.KiB, 16 * throttle.KiB, throttle.MiB} {
				want[start(t, share(g, 1), size, 0)] = rate / 3.0
			}
			time.Sleep(time.Millisecond)
			gets(t, want)
		})
	}
}

func TestSharesFollowTheirWeights(t *testing.T) {
	testkit.Simulation(t)
	limitertest.Check(t, func(rt *rapid.T) {
		rate := rapid.SampledFrom([]throttle.Rate{300 * throttle.KB, throttle.MB}).Draw(rt, "rate")
		weights := rapid.SliceOfN(rapid.IntRange(1, 10), 2, 6).Draw(rt, "weights")
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{200, 1024, 5000, 65536, 4 * throttle.MiB}), 6, 6).Draw(rt, "sizes")
		synctest.Test(t, func(t *testing.T) {
			g, want, sum := fair.New(newBucket(rate)), map[*stream]float64{}, 0
			for _, weight := range weights {
				sum += weight
			}
			for i, weight := range weights {
				want[start(t, share(g, weight), sizes[i], 0)] = float64(rate) * float64(weight) / float64(sum)
			}
			time.Sleep(time.Second) // new streams spend their credit
			if gets(t, want); t.Failed() {
				t.Log(rate, weights, sizes)
			}
		})
	})
}

func TestWhatIsLeftGoesToTheOthers(t *testing.T) {
	testkit.Simulation(t)
	for _, lights := range []int{1, 200} {
		testkit.Virtual(t, fmt.Sprint(lights), func(t *testing.T) {
			parent := newBucket(throttle.MB)
			g := fair.New(parent)
			share(g, 1000) // idle
			light := start(t, share(g, 1), 10, 50*time.Millisecond)
			for range lights - 1 {
				time.Sleep(251 * time.Microsecond)
				start(t, share(g, 1), 10, 50*time.Millisecond)
			}
			left := throttle.MB - float64(lights)*200
			gets(t, map[*stream]float64{start(t, share(g, 1), 200, 0): left / 4, start(t, share(g, 3), throttle.MiB, 0): left * 3 / 4})
			testkit.Within(t, "bytes of a light stream", light.bytes.Load(), 800, 1100)
		})
	}
}

func TestLightSharesDoNotWaitForEachOthersParts(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g, longest := fair.New(newBucket(throttle.MB)), make([]time.Duration, 200)
		start(t, share(g, 1), 200, 0)
		start(t, share(g, 3), throttle.MiB, 0)
		var wg sync.WaitGroup
		for i := range longest {
			time.Sleep(251 * time.Microsecond)
			light := share(g, 1)
			wg.Go(func() {
				for range 40 {
					longest[i] = max(longest[i], testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), light, 10)) }))
					time.Sleep(50 * time.Millisecond)
				}
			})
		}
		wg.Wait()
		testkit.Within(t, "longest wait", slices.Max(longest), 0, 30*time.Millisecond)
	})
}

func TestAShareThatIsAloneGetsTheSavedBurstAndOwesNothing(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		time.Sleep(time.Second)
		first := start(t, share(g, 1), 200, 0)
		synctest.Wait()
		testkit.Near(t, "bytes at once", first.bytes.Load(), 50_000, 0)
		gets(t, map[*stream]float64{first: 250_000, start(t, share(g, 3), throttle.MiB, 0): 750_000})
	})
}

func TestAnUrgentWriteWaitsAboutOneChunk(t *testing.T) {
	testkit.Simulation(t)
	for _, bulk := range []int{1, 20} {
		synctest.Test(t, func(t *testing.T) {
			g, want := fair.New(newBucket(10*throttle.MB)), map[*stream]float64{}
			for range bulk {
				want[start(t, share(g, 1), throttle.MiB, 0)] = 10 * throttle.MB / float64(bulk)
			}
			urgent := share(g, 1)
			go func() {
				for range 20 {
					time.Sleep(203 * time.Millisecond)
					took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), urgent, 1000)) })
					testkit.Within(t, "wait", took, 0, 11*time.Millisecond)
				}
			}()
			gets(t, want)
		})
	}
}

func TestAWeightChangesWhileRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		first, second := share(g, 1), share(g, 1_000_000)
		a, b := start(t, first, throttle.MiB, 0), start(t, second, 300, 0)
		time.Sleep(time.Second)
		testkit.OK(first.SetWeight(250_000))
		gets(t, map[*stream]float64{a: 200_000, b: 800_000})
		testkit.OK(second.SetWeight(62_500))
		gets(t, map[*stream]float64{a: 800_000, b: 200_000})
	})
}

func TestTenantsThenConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := fair.New(newBucket(1200 * throttle.KB))
		small, large := fair.New(share(top, 1)), fair.New(share(top, 2))
		want := map[*stream]float64{start(t, share(large, 1), 200, 0): 200_000, start(t, share(large, 3), throttle.MiB, 0): 600_000}
		for _, size := range []int{200, 1000, 70_000, throttle.MiB} {
			want[start(t, share(small, 1), size, 0)] = 100_000
		}
		gets(t, want)
	})
}

func TestMoreStreamsBuyAShareNoMore(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		greedy := share(g, 1)
		for range 30 {
			start(t, greedy, throttle.MiB, 0)
		}
		gets(t, map[*stream]float64{start(t, share(g, 1), 500, 0): 500_000})
	})
}

func TestIdleTimeEarnsAShareNothing(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		busy, sleeper := start(t, share(g, 1), throttle.MiB, 0), share(g, 1)
		testkit.OK(throttle.WaitN(t.Context(), sleeper, 50_000))
		time.Sleep(time.Minute)
		gets(t, map[*stream]float64{busy: 500_000, start(t, sleeper, throttle.MiB, 0): 500_000})
	})
}

func TestNobodyIsStarved(t *testing.T) {
	testkit.Simulation(t)
	for name, trouble := range map[string]func(*testing.T, *bucket.Limiter, *fair.Group){
		"by a cut in the rate": func(t *testing.T, parent *bucket.Limiter, g *fair.Group) {
			start(t, share(g, 1), 200_000, 0)
			time.Sleep(1005 * time.Millisecond)
			testkit.OK(parent.SetRate(10 * throttle.KB))
		},
		"by a crowd that arrives": func(t *testing.T, _ *bucket.Limiter, g *fair.Group) {
			for range 300 {
				start(t, share(g, 1), throttle.MiB, 0)
			}
		},
		"by shares that keep giving up its place": func(t *testing.T, parent *bucket.Limiter, g *fair.Group) {
			testkit.OK(parent.SetRate(20 * throttle.KB))
			for range 20 {
				start(t, parent, throttle.MiB, 0)
			}
			for range 2 {
				time.Sleep(50 * time.Millisecond)
				go func(hasty *fair.Share) {
					for t.Context().Err() == nil {
						_, _ = hasty.Take(testkit.For(t, 100*time.Millisecond), 200)
					}
				}(share(g, 1))
			}
			time.Sleep(20 * time.Second)
		},
		"by a new share for each write": func(t *testing.T, _ *bucket.Limiter, g *fair.Group) {
			for range 10 {
				go func() {
					for t.Context().Err() == nil {
						_, _ = share(g, 1).Take(t.Context(), throttle.MiB)
					}
				}()
			}
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			parent := newBucket(100 * throttle.MB)
			g := fair.New(parent)
			victim := start(t, share(g, 1), throttle.MiB, 0)
			time.Sleep(time.Second)
			trouble(t, parent, g)
			for range 3 {
				victim.bytes.Store(0)
				time.Sleep(4 * time.Second) // the smallest fair part here is 155 B/s, and a call is at least 512 B
				testkit.Within(t, "bytes in four seconds", victim.bytes.Load(), 1, 4*int64(parent.Rate()))
			}
		})
	}
}

func TestReadersThatTimeOutGetOnlyTheirShare(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		hasty := share(g, 1)
		for range 50 {
			go func() {
				for t.Context().Err() == nil {
					r := throttle.NewReader(testkit.Zeros{}, hasty, throttle.WithContext(testkit.For(t, 20*time.Millisecond)))
					_, _ = io.Copy(io.Discard, r)
				}
			}()
		}
		steady := start(t, share(g, 1), throttle.MiB, 0)
		time.Sleep(25 * time.Second) // the order of the timeouts varies, and moves the split of any 5 s by several percent
		testkit.Within(t, "rate of the steady share", steady.bytes.Load()/25, 450_000, throttle.MB)
	})
}

func TestBytesInHand(t *testing.T) {
	// Two small requests make the group buy a whole chunk.
	holding := func(t *testing.T) (*bucket.Limiter, *fair.Share) {
		parent := newBucket(10 * throttle.MB)
		g := fair.New(parent)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { testkit.Must(share(g, 1).Take(t.Context(), 10_000)) })
		}
		wg.Wait()
		testkit.Within(t, "bytes bought", parent.Stats().Bytes, 100_000, 200_000)
		return parent, share(g, 1)
	}
	testkit.Virtual(t, "go back to the parent", func(t *testing.T) {
		parent, _ := holding(t)
		time.Sleep(40 * time.Millisecond)
		testkit.Within(t, "bytes kept for shares that may come back", parent.Stats().Bytes, 100_000, 200_000)
		time.Sleep(11 * time.Millisecond)
		testkit.Near(t, "bytes paid", parent.Stats().Bytes, 30_000, 0)
	})
	testkit.Virtual(t, "outlast the ring of an alarm that was since moved", func(t *testing.T) {
		parent, s := holding(t)
		bought := parent.Stats().Bytes
		s.RingAlarm()
		testkit.Near(t, "bytes bought", parent.Stats().Bytes, bought, 0)
		time.Sleep(51 * time.Millisecond)
		testkit.Near(t, "bytes paid", parent.Stats().Bytes, 30_000, 0)
	})
	testkit.Virtual(t, "do not slip past a pause", func(t *testing.T) {
		parent, s := holding(t)
		parent.Pause()
		if _, err := s.Take(testkit.For(t, time.Second), 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Take during a pause: %v", err)
		}
	})
	testkit.Virtual(t, "do not slip past a cut", func(t *testing.T) {
		parent, s := holding(t)
		testkit.OK(parent.SetRate(1000))
		testkit.Near(t, "time", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), s, 5000)) }), 5*time.Second, 0.02)
	})
}

func TestBelowTheLimitNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(100 * throttle.MB)
		time.Sleep(time.Second)
		g := fair.New(parent)
		for i := range 100 {
			time.Sleep(37 * time.Microsecond)
			start(t, share(g, 1+i%3), 100, 5*time.Millisecond)
		}
		start(t, share(g, 1), throttle.MB, 100*time.Millisecond)
		time.Sleep(time.Second)
		testkit.Near(t, "waits", parent.Stats().Waits, 0, 0)
	})
}

func TestAWaitAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		start(t, share(g, 1), throttle.MiB, 0)
		s := share(g, 1)
		testkit.Near(t, "allocations", testing.AllocsPerRun(100, func() { testkit.Must(s.Take(t.Context(), 9000)) }), 0, 0)
	})
}

// broken is a parent that always gives one answer.
type broken struct {
	throttle.Limiter
	err error
}

func (b broken) Take(context.Context, int) (int, error) { return 0, b.err }

func TestBadInput(t *testing.T) {
	g := fair.New(nil)
	for _, weight := range []int{0, -1, 1_000_001, math.MinInt} {
		_, err := g.Share(weight)
		for _, err := range []error{err, share(g, 1).SetWeight(weight)} {
			if err == nil || !strings.Contains(err.Error(), "give 1 to") {
				t.Errorf("weight %d: %v", weight, err)
			}
		}
	}
	for _, lim := range []throttle.Limiter{share(g, 1), (*fair.Share)(nil)} {
		lim.Charge(1)
		lim.Refund(1)
		testkit.OK(throttle.WaitN(t.Context(), lim, 10*lim.Chunk()))
	}
	for cause, err := range map[string]error{"EOF": io.EOF, "granted 0": nil} {
		_, err := share(fair.New(broken{throttle.Chain(), err}), 1).Take(t.Context(), 1)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Take = %v, want %s", err, cause)
		}
	}
}

func TestAChargeThatWasPaidLongAgoIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		s := share(g, 1)
		s.Charge(10 * throttle.MB)
		time.Sleep(time.Hour)
		start(t, share(g, 1), throttle.MiB, 0)
		time.Sleep(100 * time.Millisecond)
		testkit.Within(t, "wait", testkit.Timed(func() { testkit.Must(s.Take(t.Context(), 1)) }), 0, 11*time.Millisecond)
	})
}

func TestLittleStaysInHandOnceTheParentKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(throttle.MB)
		g := fair.New(parent)
		for range 2 { // these get reservations, and leave
			go func() { _ = throttle.WaitN(t.Context(), share(g, 1), 1000) }()
		}
		s := start(t, share(g, 1), 3000, 10*time.Millisecond)
		for range 100 {
			time.Sleep(17 * time.Millisecond)
			synctest.Wait() // or a write could fall between the two readings
			testkit.Within(t, "bytes in hand", parent.Stats().Bytes-s.bytes.Load()-2000, 0, 40_000)
		}
	})
}

// A round lasts for a whole period, so bytes that are set aside and never spent would add up, and come a period late.
func TestBusySharesSpendAPeriodsBudgetInThatPeriod(t *testing.T) {
	testkit.Simulation(t)
	const length, chunk = 2500 * time.Millisecond, 10_000
	limitertest.Check(t, func(rt *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, 3), 2, 4).Draw(rt, "weights")
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1024, 6000, 7000, 9000, 16384, throttle.MiB}), 4, 4).Draw(rt, "sizes")
		rests := rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, 1, 101, 103, 1009}), 4, 4).Draw(rt, "rests")
		synctest.Test(t, func(t *testing.T) {
			parent := testkit.Must(period.New(throttle.MB, period.WithPeriod(length)))
			g := fair.New(parent)
			var streams []*stream
			for i, weight := range weights {
				streams = append(streams, start(t, share(g, weight), sizes[i], rests[i]))
			}
			time.Sleep(time.Second)
			for range 3 {
				held := parent.Stats().Bytes
				for _, s := range streams {
					held -= s.bytes.Load()
				}
				// The group, and each share, may be left with less than its next grant.
				testkit.Within(t, "bytes in hand", held, 0, chunk*int64(1+len(streams)))
				time.Sleep(length)
			}
			if t.Failed() {
				t.Log(weights, sizes, rests)
			}
		})
	})
}

func TestShareStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		s := share(g, 1)
		testkit.Must(s.Take(t.Context(), 5000))
		time.Sleep(time.Second)
		testkit.Must(s.Take(t.Context(), 100))
		testkit.Must(share(g, 1).Take(t.Context(), 1))
		s.Refund(30)
		s.Charge(throttle.MB)
		if diff := cmp.Diff(throttle.Stats{Bytes: 1_005_070, Refunded: 30, Waits: 1, WaitTime: 5 * time.Millisecond}, s.Stats()); diff != "" {
			t.Error(diff)
		}
		other := share(g, 1)
		other.Charge(1000)
		other.Refund(5000)
		other.Charge(100)
		testkit.Near(t, "bytes after a refund of more than was granted", other.Stats().Bytes, 100, 0)
		start(t, s, 1000, 0)
		synctest.Wait()
		testkit.Near(t, "callers waiting", s.Stats().Waiting, 1, 0)
	})
}
