package scenario

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

// A store is an endless remote file whose calls take time.
type store struct {
	mu    sync.Mutex
	cost  func(n int) time.Duration
	sizes []int
}

func roundTrip(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

func link(bytesPerSecond int) func(int) time.Duration {
	return func(n int) time.Duration { return time.Duration(n) * time.Second / time.Duration(bytesPerSecond) }
}

func (s *store) Write(p []byte) (int, error) {
	s.mu.Lock()
	cost := s.cost(len(p))
	s.sizes = append(s.sizes, len(p))
	s.mu.Unlock()
	time.Sleep(cost)
	return len(p), nil
}

func (s *store) Read(p []byte) (int, error)            { return s.Write(p) }
func (s *store) ReadAt(p []byte, _ int64) (int, error) { return s.Write(p) }

// during returns the bytes and the largest size of the calls that start in the next d.
func (s *store) during(d time.Duration) (total, largest int) {
	s.change(func() { s.sizes = nil })
	time.Sleep(d)
	s.change(func() {
		for _, n := range s.sizes {
			total, largest = total+n, max(largest, n)
		}
	})
	return total, largest
}

func (s *store) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// untouched is a source that takes no time, real or virtual.
type untouched struct{}

func (untouched) Read(p []byte) (int, error) { return len(p), nil }

// A transfer moves one buffer to or from a store, or copies until it fails.
type transfer func(s *store, lim throttle.Limiter, opts ...throttle.Option) (step func(p []byte) (int64, error))

func call(f func([]byte) (int, error)) func([]byte) (int64, error) {
	return func(p []byte) (int64, error) {
		n, err := f(p)
		return int64(n), err
	}
}

func copying(w io.Writer, r io.Reader) func([]byte) (int64, error) {
	return func([]byte) (int64, error) { return io.Copy(w, r) }
}

var transfers = map[string]transfer{
	"Write": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return call(throttle.NewWriter(s, lim, opts...).Write)
	},
	"Read": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return call(throttle.NewReader(s, lim, opts...).Read)
	},
	"ReadAt": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		r := throttle.NewReaderAt(s, lim, opts...)
		return call(func(p []byte) (int, error) { return r.ReadAt(p, 0) })
	},
	"a reader that feeds it": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		r := struct{ io.Reader }{throttle.NewReader(untouched{}, lim, opts...)}
		return func(p []byte) (int64, error) { return io.CopyBuffer(s, r, p) }
	},
	"a copy to its wrapper": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return copying(throttle.NewWriter(s, lim, opts...), untouched{})
	},
	"a copy from its wrapper": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return copying(io.Discard, throttle.NewReader(s, lim, opts...))
	},
	"a copy to it": func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return copying(s, throttle.NewReader(untouched{}, lim, opts...))
	},
	copyFromIt: func(s *store, lim throttle.Limiter, opts ...throttle.Option) func([]byte) (int64, error) {
		return copying(throttle.NewWriter(io.Discard, lim, opts...), s)
	},
}

// In this transfer the store is not wrapped, and so sees the copy's whole buffer.
const copyFromIt = "a copy from it"

var scratch = make([]byte, 16*throttle.MiB)

// start runs the transfer until the test ends.
func (tr transfer) start(t *testing.T, lim throttle.Limiter, cost func(int) time.Duration, buffer int, opts ...throttle.Option) *store {
	s := &store{cost: cost}
	step := tr(s, lim, append(opts, throttle.WithContext(t.Context()))...)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for err := error(nil); err == nil; {
			_, err = step(scratch[:buffer])
		}
	})
	return s
}

func eachTransfer(t *testing.T, name string, test func(*testing.T, transfer)) {
	for way, tr := range transfers {
		testkit.Virtual(t, name+"/"+way, func(t *testing.T) { test(t, tr) })
	}
}

func TestCallsWithAFixedCostGetTheRate(t *testing.T) {
	testkit.Simulation(t)
	const ms = time.Millisecond
	for _, c := range []struct {
		rate            throttle.Rate
		buffer          int
		cost, burstTime time.Duration
		part            float64
	}{
		{125 * throttle.KB, 32 * throttle.KiB, 40 * ms, 50 * ms, 0.95},
		{10 * throttle.MB, 8 * throttle.MiB, 12 * ms, 50 * ms, 0.95},
		{10 * throttle.MB, 8 * throttle.MiB, 20 * ms, 50 * ms, 0.95},
		{10 * throttle.MB, 8 * throttle.MiB, 50 * ms, 50 * ms, 0.95},
		{10 * throttle.MB, 8 * throttle.MiB, 100 * ms, 50 * ms, 0.80},
		{throttle.MB, 8 * throttle.MiB, 500 * ms, 500 * ms, 0.95},
	} {
		eachTransfer(t, fmt.Sprint(c.rate, " at ", c.cost), func(t *testing.T, tr transfer) {
			span := max(20*time.Second, 200*c.cost)
			total, _ := tr.start(t, newBucket(c.rate, bucket.WithBurstTime(c.burstTime)), roundTrip(c.cost), c.buffer).during(span)
			testkit.Within(t, "part of the rate", float64(total)/span.Seconds()/float64(c.rate), c.part, 1.02)
		})
	}
}

// A call of 5,000 bytes takes 40 ms at this rate, so with these costs the next doubling gains only a few percent.
func TestCallsGrowForASmallGain(t *testing.T) {
	testkit.Simulation(t)
	const r = 125 * throttle.KB
	for cost := 40 * time.Millisecond; cost <= 43*time.Millisecond; cost += 500 * time.Microsecond {
		eachTransfer(t, cost.String(), func(t *testing.T, tr transfer) {
			s := tr.start(t, newBucket(r), roundTrip(cost), throttle.MiB)
			time.Sleep(time.Second)
			total, _ := s.during(10 * time.Second)
			testkit.Within(t, "part of the rate", float64(total)/10/r, 0.98, 1.02)
		})
	}
}

func TestCallsGrowUnderAnyLimiter(t *testing.T) {
	testkit.Simulation(t)
	const r = throttle.MB
	for name, lim := range map[string]func() throttle.Limiter{
		"period": func() throttle.Limiter { return testkit.Must(period.New(r)) },
		"a chain with a share": func() throttle.Limiter {
			return throttle.Chain(newBucket(2*r), share(fair.New(newBucket(r))))
		},
		"x/time":   func() throttle.Limiter { return throttle.Adapt(rate.NewLimiter(r, r/20)) },
		"a user's": func() throttle.Limiter { return struct{ throttle.Limiter }{newBucket(r)} },
	} {
		eachTransfer(t, name, func(t *testing.T, tr transfer) {
			total, _ := tr.start(t, lim(), roundTrip(40*time.Millisecond), throttle.MiB).during(30 * time.Second)
			testkit.Within(t, "rate", total/30, r*95/100, r*103/100)
		})
	}
}

// A call that takes longer than the burst time loses some of the rate, so the largest size is not the best here.
func TestCallsGrowOnlyWhileThatHelps(t *testing.T) {
	testkit.Simulation(t)
	for _, c := range []struct {
		cost        time.Duration
		link, least int
	}{
		{4 * time.Millisecond, 1500 * throttle.KB, 950 * throttle.KB},
		{10 * time.Millisecond, 2 * throttle.MB, 950 * throttle.KB},
		{30 * time.Millisecond, 5 * throttle.MB, 950 * throttle.KB},
		{30 * time.Millisecond, 200 * throttle.KB, 160 * throttle.KB},
	} {
		eachTransfer(t, fmt.Sprint(c), func(t *testing.T, tr transfer) {
			cost := func(n int) time.Duration { return c.cost + link(c.link)(n) }
			total, _ := tr.start(t, newBucket(throttle.MB), cost, throttle.MiB).during(30 * time.Second)
			testkit.Within(t, "rate", total/30, c.least, 1020*throttle.KB)
		})
	}
}

func TestCallsGrowFurtherWhenTheCostRises(t *testing.T) {
	testkit.Simulation(t)
	eachTransfer(t, "", func(t *testing.T, tr transfer) {
		s := tr.start(t, newBucket(throttle.MB), roundTrip(45*time.Millisecond), 8*throttle.MiB)
		time.Sleep(5 * time.Second)
		s.change(func() { s.cost = roundTrip(80 * time.Millisecond) })
		total, _ := s.during(20 * time.Second)
		testkit.Within(t, "rate", total/20, 820*throttle.KB, 1020*throttle.KB)
	})
}

func TestCallsStaySmallWithoutAFixedCost(t *testing.T) {
	testkit.Simulation(t)
	const r = 10 * throttle.MB
	for name, c := range map[string]struct {
		cost func(random *rand.Rand, n int) time.Duration
		most time.Duration
	}{
		"a slow link":             {func(_ *rand.Rand, n int) time.Duration { return link(r / 10)(n) }, 25 * time.Millisecond},
		"a link at the rate":      {func(_ *rand.Rand, n int) time.Duration { return link(r)(n) }, 25 * time.Millisecond},
		"a cost that is harmless": {func(*rand.Rand, int) time.Duration { return 3 * time.Millisecond }, 10 * time.Millisecond},
		"a slow link with jitter": {func(random *rand.Rand, n int) time.Duration { return link(r/2 + random.IntN(r/5))(n) }, 50 * time.Millisecond},
		"a slow link with stalls": {func(random *rand.Rand, n int) time.Duration {
			return link(r/2)(n) + time.Duration(random.IntN(1000)/995)*time.Second
		}, 50 * time.Millisecond},
	} {
		for way, tr := range transfers {
			testkit.Virtual(t, name+"/"+way, func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				s := tr.start(t, newBucket(r), func(n int) time.Duration { return c.cost(random, n) }, 8*throttle.MiB)
				most := int(r * c.most.Seconds())
				if way == copyFromIt {
					most = most * 132 / 100 // buffers are powers of two
				}
				_, largest := s.during(time.Minute)
				testkit.Within(t, "largest call", largest, 1, most)
			})
		}
	}
}

func TestCallsShrinkAgain(t *testing.T) {
	testkit.Simulation(t)
	const r = 10 * throttle.MB
	for name, c := range map[string]struct {
		change func(*store, *bucket.Limiter)
		after  time.Duration
		most   int
	}{
		"when the cost goes":                        {func(s *store, _ *bucket.Limiter) { s.cost = roundTrip(0) }, 2 * time.Second, 128 * throttle.KiB},
		"when the cost falls":                       {func(s *store, _ *bucket.Limiter) { s.cost = roundTrip(2 * time.Millisecond) }, 2 * time.Second, 128 * throttle.KiB},
		"when the link is only slow":                {func(s *store, _ *bucket.Limiter) { s.cost = link(r * 9 / 10) }, 10 * time.Second, r / 20},
		"when a link takes as long as the cost did": {func(s *store, _ *bucket.Limiter) { s.cost = link(r * 3 / 2) }, 40 * time.Second, r / 20},
		"when the rate is cut":                      {func(_ *store, lim *bucket.Limiter) { testkit.OK(lim.SetRate(r / 100)) }, 30 * time.Second, 32 * throttle.KiB},
	} {
		eachTransfer(t, name, func(t *testing.T, tr transfer) {
			lim := newBucket(r)
			s := tr.start(t, lim, roundTrip(50*time.Millisecond), 8*throttle.MiB)
			_, largest := s.during(5 * time.Second)
			testkit.Within(t, "largest call before", largest, r/20, r/4)
			s.change(func() { c.change(s, lim) })
			time.Sleep(c.after)
			_, largest = s.during(5 * time.Second)
			testkit.Within(t, "largest call afterwards", largest, 1, c.most)
		})
	}
}

func TestACutInTheRateCutsTheWriteThatIsBeingCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(10 * throttle.MB)
		s := transfers["Write"].start(t, lim, roundTrip(50*time.Millisecond), 8*throttle.MiB)
		time.Sleep(5 * time.Second)
		testkit.OK(lim.SetRate(1000))
		time.Sleep(600 * time.Millisecond) // what was paid at the old rate leaves with the next grant, which has the least size
		total, _ := s.during(10 * time.Second)
		testkit.Near(t, "bytes", total, 10_000, 0.05)
	})
}

func TestWithMinChunk(t *testing.T) {
	testkit.Simulation(t)
	for way, tr := range transfers {
		testkit.Virtual(t, way, func(t *testing.T) {
			s := tr.start(t, newBucket(100*throttle.KB), roundTrip(0), 500_000, throttle.WithMinChunk(50_000))
			total, largest := s.during(100 * time.Second)
			testkit.Near(t, "largest call", largest, 50_000, 0)
			s.change(func() { testkit.Near(t, "least call", slices.Min(s.sizes), 50_000, 0) })
			testkit.Near(t, "rate", total/100, 100*throttle.KB, 0.01)
		})
	}
}

// A tcpStore is a store that says it is a TCP connection.
type tcpStore struct {
	net.Conn
	*store
}

func (s tcpStore) Read(p []byte) (int, error)     { return s.store.Read(p) }
func (s tcpStore) Write(p []byte) (int, error)    { return s.store.Write(p) }
func (tcpStore) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (tcpStore) SetWriteDeadline(time.Time) error { return nil }

func TestCallsOnTCPFillASegmentWithinASecond(t *testing.T) {
	for r, want := range map[throttle.Rate]int{10: 10, 1000: 1000, 4000: 1448, 100_000: 1448, throttle.MB: 10_000} {
		for way, copier := range streamtest.Copiers {
			if way == "Read" {
				continue // it cannot know where its bytes go
			}
			testkit.Virtual(t, fmt.Sprint(r, "/", way), func(t *testing.T) {
				s := &store{cost: roundTrip(0)}
				took := testkit.Timed(func() {
					testkit.Must(copier(tcpStore{store: s}, io.LimitReader(untouched{}, int64(3*want)), newBucket(r)))
				})
				if !slices.Equal(s.sizes, []int{want, want, want}) {
					t.Errorf("calls of %v, want %d", s.sizes, want)
				}
				testkit.Near(t, "time", took, link(int(r))(3*want), 1e-6)
			})
		}
	}
	testkit.Virtual(t, "in a crowd", func(t *testing.T) {
		s, lim := &store{cost: roundTrip(0)}, newBucket(throttle.MB)
		for range 1000 {
			go func() {
				_, _ = throttle.NewWriter(tcpStore{store: s}, lim, throttle.WithContext(t.Context())).Write(scratch)
			}()
		}
		for range 50 {
			total, _ := s.during(100 * time.Millisecond)
			testkit.Near(t, "bytes in 100 ms", total, 100_000, 0.11)
		}
		s.change(func() { testkit.Near(t, "least call", slices.Min(s.sizes), 1448, 0) })
	})
}

func TestShortDeadlinesStillGetTheRateOnTCP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, written := newBucket(1000), 0
		c := throttle.NewConn(tcpStore{store: &store{cost: roundTrip(0)}}, nil, lim)
		for range 100 {
			testkit.OK(c.SetWriteDeadline(time.Now().Add(105 * time.Millisecond)))
			n, err := c.Write(scratch)
			if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("Write = %d, %v", n, err)
			}
		}
		testkit.Near(t, "bytes", written, 10_500, 0.01)
		testkit.Near(t, "bytes paid", lim.Stats().Bytes, int64(written), 0)
	})
}

// A slowSocket is a real socket whose writes take time, as they do while the kernel paces it.
type slowSocket struct {
	tcpStore
	socket net.Conn
}

func (s slowSocket) NetConn() net.Conn { return s.socket }

func TestWritesToASocketNeverGrow(t *testing.T) {
	socket, _ := testkit.TCPPair(t)
	synctest.Test(t, func(t *testing.T) {
		s := &store{cost: roundTrip(40 * time.Millisecond)}
		testkit.Must(throttle.NewWriter(slowSocket{tcpStore{store: s}, tls.Client(socket, nil)}, newBucket(throttle.MB)).Write(scratch[:throttle.MB]))
		testkit.Near(t, "largest call", slices.Max(s.sizes), 10_000, 0)
	})
}

// idle is a source that has nothing to say until it is closed, and then fills every buffer.
type idle chan struct{}

func (c idle) Read(p []byte) (int, error) {
	<-c
	return len(p), nil
}

func TestReadersThatWakeTogetherReturnOneAfterAnother(t *testing.T) {
	testkit.Simulation(t)
	const r = 3200 * throttle.KB
	for name, limits := range map[string]func(throttle.Limiter) func() throttle.Limiter{
		"a bucket": func(total throttle.Limiter) func() throttle.Limiter { return func() throttle.Limiter { return total } },
		"a user's limiter": func(total throttle.Limiter) func() throttle.Limiter {
			return func() throttle.Limiter { return struct{ throttle.Limiter }{total} }
		},
		"shares": func(total throttle.Limiter) func() throttle.Limiter {
			g := fair.New(total)
			return func() throttle.Limiter { return share(g) }
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var returned testkit.Meter
			var wg sync.WaitGroup
			next, source := limits(newBucket(r)), make(idle)
			for range 1000 {
				wg.Go(func() { returned.Add(testkit.Must(throttle.NewReader(source, next()).Read(scratch[:32*throttle.KiB]))) })
			}
			synctest.Wait()
			close(source)
			wg.Wait()
			testkit.Within(t, "peak 100 ms", returned.Peak(100*time.Millisecond), 1, r*12/100)
		})
	}
}

func TestACopyToASlowDestinationSeesItsContextEnd(t *testing.T) {
	testkit.Simulation(t)
	for name, dst := range map[string]func() io.Writer{
		"a wrapper":                func() io.Writer { return throttle.NewWriter(io.Discard, newBucket(10*throttle.KB)) },
		"a wrapper of a fast path": func() io.Writer { return throttle.NewWriter(new(streamtest.Kernel), newBucket(10*throttle.KB)) },
		"a slow link":              func() io.Writer { return &store{cost: link(10 * throttle.KB)} },
	} {
		for _, after := range []time.Duration{time.Second, 200 * time.Second} {
			testkit.Virtual(t, fmt.Sprint(name, " after ", after), func(t *testing.T) {
				src := throttle.NewReader(streamtest.OpenFile(t, scratch), newBucket(100*throttle.MB), throttle.WithContext(testkit.For(t, after)))
				var err error
				took := testkit.Timed(func() { _, err = io.Copy(dst(), src) })
				if late := took - after; late > 3300*time.Millisecond || !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("the copy ended %v late, with %v; 32 KiB take 3.3 s", late, err)
				}
			})
		}
	}
}
