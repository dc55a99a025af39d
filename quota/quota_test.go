package quota_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/quota"
)

const day = 24 * time.Hour

var zeros = make([]byte, 4*throttle.MB)

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "quota") }

// open returns a limiter of a plan in UTC. Virtual time begins with a year in that zone.
func open(t testing.TB, path, text string, opts ...quota.Option) *quota.Limiter {
	lim := testkit.Must(quota.Open(path, plan(text+" TZ=UTC"), opts...))
	t.Cleanup(func() { _ = lim.Close() })
	return lim
}

func used(lim *quota.Limiter) int64 { return testkit.Must(lim.Usage()).Used }

func TestConformance(t *testing.T) {
	burst := func(r throttle.Rate) int64 { return int64(r)/20 + 1 }
	t.Run("in a chain", func(t *testing.T) {
		testkit.Simulation(t)
		path := newPath(t)
		limitertest.Run(t, limitertest.Subject{
			New: func(t *testing.T, r throttle.Rate) (throttle.Limiter, limitertest.Control) {
				rate := bucket.MustNew(r)
				return throttle.Chain(rate, open(t, path, "1PB/month", quota.WithRateAfter(throttle.Unlimited))), rate
			},
			Burst: burst,
		})
	})
	t.Run("at the rate after it", func(t *testing.T) {
		path := newPath(t)
		limitertest.Run(t, limitertest.Subject{
			New: func(t *testing.T, r throttle.Rate) (throttle.Limiter, limitertest.Control) {
				lim := open(t, path, "1/month", quota.WithRateAfter(r))
				testkit.OK(lim.SetUsed(1))
				return lim, nil
			},
			Burst:    burst,
			Reserves: true, // times are booked in the file, for all processes
		})
	})
}

func TestAWriterWaitsForEachResetOfAYear(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		// Millions of looks at the file would all find the same, so the writer sleeps on to the last seconds of each day.
		// Its looks from then on miss midnight, so it is on time only if it wakes for the reset itself.
		testkit.StretchTimers(t, func(d time.Duration) time.Duration {
			if d != quota.LookEvery {
				return d
			}
			return max(d, time.Until(time.Now().Truncate(day).Add(day-7*time.Second)))
		})
		var sink testkit.Meter
		lim, start := open(t, newPath(t), "10/month from 31"), time.Now()
		testkit.Must(throttle.NewWriter(&sink, throttle.Chain(bucket.MustNew(1000), lim)).Write(zeros[:125]))
		testkit.Near(t, "the most in four weeks", sink.Peak(28*day), 10, 0)
		testkit.Near(t, "days", time.Since(start).Hours()/24, 365, 1e-6)
		want := quota.Usage{Used: 5, Allowed: 10, Resets: date("2001-01-31 00:00 +0000")}
		if got := testkit.Must(lim.Usage()); got.Used != want.Used || got.Allowed != want.Allowed || !got.Resets.Equal(want.Resets) {
			t.Errorf("Usage() = %v, want %v", got, want)
		}
	})
}

// A tcpSink says that it is a TCP connection, whose writes a wrapper fills to a segment.
type tcpSink struct {
	net.Conn
	sink io.Writer
}

func (s tcpSink) Write(p []byte) (int, error) { return s.sink.Write(p) }
func (tcpSink) LocalAddr() net.Addr           { return &net.TCPAddr{} }

func TestWritersGetExactlyThePlan(t *testing.T) {
	const size = 1_000_003
	for name, over := range map[string]func(throttle.Limiter) throttle.Limiter{
		"alone":            func(lim throttle.Limiter) throttle.Limiter { return lim },
		"last in a chain":  func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(bucket.MustNew(throttle.MB), lim) },
		"first in a chain": func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(lim, bucket.MustNew(throttle.MB)) },
		"in a group": func(lim throttle.Limiter) throttle.Limiter {
			return testkit.Must(fair.New(throttle.Chain(bucket.MustNew(throttle.MB), lim)).Share(1))
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var sink testkit.Meter
			var wg sync.WaitGroup
			path, ctx := newPath(t), testkit.For(t, time.Hour)
			for range 3 {
				w := throttle.NewWriter(tcpSink{sink: &sink}, over(open(t, path, fmt.Sprint(size, "/day"))), throttle.WithContext(ctx))
				wg.Go(func() { _, _ = w.Write(zeros) })
			}
			wg.Wait()
			testkit.Within(t, "bytes", sink.Total(), size-map[string]int64{"in a group": 3 * 10_000}[name], size) // a group keeps a turn in hand
		})
	}
}

func TestARefusalNeverLooksLikeTheEnd(t *testing.T) {
	testkit.Simulation(t)
	for name, copier := range map[string]func(io.Writer, io.Reader, throttle.Limiter) (int64, error){
		"a reader": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
			return io.Copy(w, throttle.NewReader(r, lim))
		},
		"a writer": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
			return io.Copy(throttle.NewWriter(w, lim), r)
		},
	} {
		for size, want := range map[int]error{500: nil, 501: quota.ErrSpent, 100_000: quota.ErrSpent} {
			testkit.Virtual(t, fmt.Sprint(name, " of ", size), func(t *testing.T) {
				lim := open(t, newPath(t), "500/day", quota.WithRefusal())
				n, err := copier(io.Discard, bytes.NewReader(zeros[:size]), lim)
				if !errors.Is(err, want) || err != nil && !strings.Contains(err.Error(), "resets at 2000-01-02 00:00 UTC") {
					t.Errorf("got %v, want %v with the time of the reset", err, want)
				}
				testkit.Within(t, "bytes", n, 500, 501)
				testkit.Near(t, "bytes counted", used(lim), n, 0)
			})
		}
	}
}

func TestTheRateAfterTheQuotaLastsUntilTheReset(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, newPath(t), "1MB/hour", quota.WithRateAfter(1000))
		w := throttle.NewWriter(io.Discard, lim)
		testkit.Near(t, "time", testkit.Timed(func() { testkit.Must(w.Write(zeros[:1_010_000])) }), 10*time.Second, 0.001)
		testkit.Near(t, "bytes counted", used(lim), 1_010_000, 0)
		time.Sleep(time.Hour - 20*time.Second)
		testkit.Near(t, "time", testkit.Timed(func() { testkit.Must(w.Write(zeros[:900_000])) }), 10*time.Second, 0)
	})
}

func TestACleanExitWastesNothingAndACrashLittle(t *testing.T) {
	for text, most := range map[string]int64{"1GB/day": 10 * throttle.MB, "1TB/day": 64 * throttle.MB} {
		testkit.Virtual(t, text, func(t *testing.T) {
			path, moved := newPath(t), int64(0)
			run := func(n int) *quota.Limiter {
				lim := open(t, path, text)
				for range n {
					moved += int64(testkit.Must(lim.Take(t.Context(), 999_999)))
				}
				return lim
			}
			testkit.OK(run(300).Close())
			testkit.Near(t, "after Close", used(run(0)), moved, 0)
			run(300)
			time.Sleep(5 * time.Second)
			testkit.Near(t, "after some idle time", used(run(0)), moved, 0)
			run(1).Crash()
			testkit.Within(t, "wasted by a short job", used(run(0))-moved, 1, 1<<20)
			moved = used(run(0))
			run(300).Crash()
			testkit.Within(t, "wasted by a long job", used(run(0))-moved, 1, most)
		})
	}
}

func TestALimiterThatRestsHoldsLittleOfTheLastBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		rests, goesOn := open(t, path, "100MB/day"), open(t, path, "100MB/day", quota.WithRefusal())
		goesOn.Charge(99 * throttle.MB)
		testkit.Must(rests.Take(t.Context(), 1))
		testkit.OK(throttle.WaitN(t.Context(), goesOn, 800*throttle.KB))
	})
}

func TestAWaiterGetsWhatOthersGiveBack(t *testing.T) {
	for name, most := range map[string]time.Duration{"the same limiter": 0, "another": quota.LookEvery} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			holds := open(t, path, "100/day")
			waits := map[bool]*quota.Limiter{true: holds, false: open(t, path, "100/day")}[most == 0]
			holds.Charge(100)
			const at = 9*time.Minute + time.Millisecond // between two looks at the file
			time.AfterFunc(at, func() { holds.Refund(50) })
			testkit.Within(t, "wait", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), waits, 10)) })-at, 0, most)
		})
	}
}

func TestARefundCreatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		lim := open(t, path, "1000/day")
		open(t, path, "1000/day").Charge(600)
		lim.Charge(100)
		lim.Refund(500)
		testkit.Near(t, "after a refund of more than was granted", used(lim), 600, 0)
		lim.Charge(100)
		time.Sleep(day)
		lim.Charge(1000)
		open(t, path, "1000/day").Charge(50)
		testkit.Near(t, "in the next period", used(lim), 1050, 0)
		lim.Refund(30)
		if n, err := lim.Take(testkit.For(t, time.Second), 1); err == nil {
			t.Errorf("%d bytes were granted beyond the plan", n)
		}
	})
}

func TestAKeyIsForgottenAndKeepsItsCount(t *testing.T) {
	path := newPath(t)
	synctest.Test(t, func(t *testing.T) {
		opened := 0
		users := fair.NewKeyed(func(user int) (throttle.Limiter, error) {
			if user > 0 {
				return nil, nil
			}
			opened++
			return quota.Open(path, plan("100/day TZ=UTC"), quota.WithRefusal())
		})
		users.Get(0).Charge(101)
		for user := range 3000 {
			users.Get(user + 1)
		}
		runtime.GC()
		if _, err := users.Get(0).Take(t.Context(), 1); opened != 2 || !errors.Is(err, quota.ErrSpent) {
			t.Errorf("it was opened %d times, and Take gives %v", opened, err)
		}
	})
}

func TestCloseEndsAWait(t *testing.T) {
	for name, opts := range map[string][]quota.Option{"for the reset": nil, "at the lower rate": {quota.WithRateAfter(1)}} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := open(t, newPath(t), "1/day", opts...)
			lim.Charge(1000)
			time.AfterFunc(time.Minute, func() { testkit.OK(lim.Close()) })
			var err error
			took := testkit.Timed(func() { _, err = lim.Take(t.Context(), 1) })
			if !errors.Is(err, fs.ErrClosed) || took != time.Minute {
				t.Errorf("got %v after %v, want fs.ErrClosed at once", err, took)
			}
		})
	}
}

func TestBadArguments(t *testing.T) {
	for want, opts := range map[string][]quota.Option{
		"is not positive":   {quota.WithRateAfter(0)},
		"give one of them":  {quota.WithRateAfter(1), quota.WithRefusal()},
		"the plan is unset": nil,
	} {
		if _, err := quota.Open(newPath(t), quota.Plan{}, opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANilOrZeroLimiterLimitsNothing(t *testing.T) {
	for _, lim := range []*quota.Limiter{nil, {}} {
		lim.Charge(1)
		lim.Refund(1)
		if lim.SetUsed(1) == nil {
			t.Error("SetUsed succeeded")
		}
		testkit.OK(throttle.WaitN(t.Context(), lim, throttle.GB))
		testkit.Near(t, "bytes used", used(lim), 0, 0)
		testkit.OK(lim.Close())
	}
}

// This is how the command's proxy uses a quota: a group for each direction, with writes of any size.
func TestGroupsThatShareTheLastBytesAreRefusedInTheEnd(t *testing.T) {
	for first := 1; first < 5000; first += 499 {
		synctest.Test(t, func(t *testing.T) {
			volume := &impatient{Limiter: open(t, newPath(t), "100kB/day", quota.WithRefusal())}
			volume.Charge(95_000)
			var sink testkit.Meter
			writer := func() io.Writer {
				share := testkit.Must(fair.New(throttle.Chain(bucket.MustNew(throttle.Unlimited), volume)).Share(1))
				return throttle.NewWriter(tcpSink{sink: &sink}, throttle.Chain(bucket.MustNew(throttle.Unlimited), share))
			}
			testkit.Must(writer().Write(zeros[:first]))
			if _, err := writer().Write(zeros[:15_000]); !errors.Is(err, quota.ErrSpent) {
				t.Errorf("after %d bytes: got %v, want ErrSpent", first, err)
			}
			testkit.Within(t, "bytes", sink.Total(), 3000, 5000)
		})
	}
}

// An impatient limiter fails a caller that asks without end.
type impatient struct {
	throttle.Limiter
	calls int
}

func (l *impatient) Unwrap() throttle.Limiter { return l.Limiter }

func (l *impatient) Take(ctx context.Context, n int) (int, error) {
	if l.calls++; l.calls > 2000 {
		return 0, errors.New("asked 2,000 times")
	}
	return l.Limiter.Take(ctx, n)
}

func TestTheRateAfterTheQuotaIsOneTotal(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path, ctx, sinks := newPath(t), testkit.For(t, 10*time.Second), make([]testkit.Meter, 4)
		open(t, path, "1000/day").Charge(1000)
		var wg sync.WaitGroup
		for i := range sinks {
			w := throttle.NewWriter(&sinks[i], open(t, path, "1000/day", quota.WithRateAfter(100*throttle.KB)), throttle.WithContext(ctx))
			wg.Go(func() { _, _ = w.Write(zeros) })
		}
		wg.Wait()
		for i := range sinks {
			testkit.Near(t, "bytes of one limiter", sinks[i].Total(), 250_000, 0.02)
		}
	})
}

func TestADebtAtTheLowerRateEndsWithTheReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, newPath(t), "100MB/hour", quota.WithRateAfter(1000))
		time.Sleep(59 * time.Minute)
		lim.Charge(130 * throttle.MB) // as readers do that are cancelled
		testkit.Near(t, "wait", testkit.Timed(func() { testkit.Must(lim.Take(t.Context(), 1)) }), time.Minute, 0)
		testkit.Within(t, "bytes used", used(lim), 1, 1)
	})
}
