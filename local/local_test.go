package local_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

const (
	rate = 10 * throttle.MB
	ms   = time.Millisecond
)

var zeros = make([]byte, 4*throttle.MiB)

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "share") }

func open(t testing.TB, path string, r throttle.Rate, opts ...local.Option) *local.Limiter {
	lim := testkit.Must(local.Open(path, r, opts...))
	t.Cleanup(func() { testkit.OK(lim.Close()) })
	return lim
}

// A job writes under a limiter until it is stopped, or until the test ends.
type job struct {
	bytes atomic.Int64
	stop  func()
}

func (j *job) Write(p []byte) (int, error) {
	j.bytes.Add(int64(len(p)))
	return len(p), nil
}

// start runs a job that rests after each write.
func start(t *testing.T, lim throttle.Limiter, size int, rest time.Duration) *job {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	j := &job{stop: func() { cancel(); wg.Wait() }}
	t.Cleanup(j.stop)
	wg.Go(func() {
		for w := throttle.NewWriter(j, lim, throttle.WithContext(ctx)); ; time.Sleep(rest) {
			if _, err := w.Write(zeros[:size]); err != nil {
				return
			}
		}
	})
	return j
}

func bulk(t *testing.T, lim throttle.Limiter) *job { return start(t, lim, throttle.MiB, 0) }

// rates returns the bytes a second of each job in the next d.
func rates(d time.Duration, jobs ...*job) []float64 {
	for _, j := range jobs {
		j.bytes.Store(0)
	}
	time.Sleep(d)
	var got []float64
	for _, j := range jobs {
		got = append(got, float64(j.bytes.Load())/d.Seconds())
	}
	return got
}

// gets checks the rates of jobs over five seconds, from half a second on.
func gets(t *testing.T, jobs []*job, want ...float64) {
	t.Helper()
	time.Sleep(500 * ms)
	if diff := cmp.Diff(want, rates(5*time.Second, jobs...), cmpopts.EquateApprox(0.02, 0)); diff != "" {
		t.Errorf("rates: %s", diff)
	}
}

type control struct{ *local.Limiter }

func (c control) Pause()  { testkit.OK(c.Limiter.Pause()) }
func (c control) Resume() { testkit.OK(c.Limiter.Resume()) }

func TestConformance(t *testing.T) {
	limitertest.Run(t, limitertest.Subject{
		New: func(t *testing.T, r throttle.Rate) (throttle.Limiter, limitertest.Control) {
			lim := open(t, newPath(t), r)
			return lim, control{lim}
		},
		Burst:    func(r throttle.Rate) int64 { return int64(r) / 5 },
		LongWait: time.Minute,
	})
}

func TestTheRateHoldsOnCoarseTimers(t *testing.T) {
	limitertest.CheckCoarseTimers(t, func(t *testing.T, r throttle.Rate) throttle.Limiter {
		return open(t, newPath(t), r)
	})
}

func TestBusyMembersGetTheTotalByWeight(t *testing.T) {
	testkit.Simulation(t)
	for _, total := range []float64{10 * throttle.KB, rate} {
		for _, weights := range [][]int{{1}, {1, 1}, {3, 1}, {1, 2, 3, 4}, {50, 1}, {1_000_000, 500_000}} {
			testkit.Virtual(t, fmt.Sprint(total, weights), func(t *testing.T) {
				path, sum := newPath(t), 0
				var jobs []*job
				for i, w := range weights {
					sum += w
					jobs = append(jobs, start(t, open(t, path, throttle.Rate(total), local.WithWeight(w)), []int{throttle.MiB, 1000}[i%2], 0))
				}
				time.Sleep(time.Second)
				over := max(5*time.Second, time.Duration(float64(sum/slices.Min(weights))*40_000/total)*time.Second)
				for i, got := range rates(over, jobs...) {
					testkit.Near(t, fmt.Sprint("member ", i), got, total*float64(weights[i])/float64(sum), 0.02)
				}
			})
		}
	}
}

func TestACrowdKeepsTheTotalAndTakesShortTurns(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		var jobs []*job
		for range 200 {
			jobs = append(jobs, bulk(t, open(t, path, rate)))
		}
		time.Sleep(3 * time.Second)
		var total float64
		for _, got := range rates(time.Second, jobs...) {
			testkit.Near(t, "a member's rate", got, rate/200, 0.1)
			total += got
		}
		testkit.Near(t, "the total", total, rate, 0.01)
	})
}

func TestWhatOneLeavesGoesToTheOthers(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		light func(*testing.T, throttle.Limiter) *job
		want  float64
	}{
		"a writer that rests": {func(t *testing.T, lim throttle.Limiter) *job { return start(t, lim, 10_000, 10*ms) }, throttle.MB},
		"a limit of its own": {func(t *testing.T, lim throttle.Limiter) *job {
			return bulk(t, throttle.Chain(bucket.MustNew(4*throttle.MB), lim))
		}, 4 * throttle.MB},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			path := newPath(t)
			gets(t, []*job{c.light(t, open(t, path, rate)), bulk(t, open(t, path, rate))}, c.want, rate-c.want)
		})
	}
	testkit.Virtual(t, "one that comes and goes", func(t *testing.T) {
		path := newPath(t)
		got := rates(20*time.Second, start(t, open(t, path, rate), 200_000, 300*ms), bulk(t, open(t, path, rate)))
		testkit.Near(t, "the total", got[0]+got[1], rate, 0.005)
	})
}

func TestAMemberThatRunsLateKeepsItsShare(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		late := start(t, open(t, path, rate, local.WithWeight(3)), 4*throttle.MiB, 50*ms)
		testkit.Near(t, "its rate", rates(30*time.Second, late, bulk(t, open(t, path, rate)))[0], 0.75*rate, 0.02)
	})
}

func TestLightMembersCostABusyOneLittle(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		lim := open(t, path, rate)
		busy := bulk(t, lim)
		time.Sleep(time.Second)
		for range 20 {
			start(t, open(t, path, rate), 100, 10*ms)
		}
		testkit.Within(t, "its rate as they start", rates(200*ms, busy)[0], 0.9*rate, 1.1*rate)
		time.Sleep(time.Second)
		testkit.Within(t, "its chunk", lim.Chunk(), rate/200, rate/100)
	})
}

func TestMembersThatSlowDownDoNotKeepTheirLeases(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		var members []*local.Limiter
		for range 10 {
			lim := open(t, path, rate)
			members = append(members, lim)
			testkit.OK(throttle.WaitN(t.Context(), lim, rate/2))
			start(t, lim, 1, 50*ms)
		}
		time.Sleep(time.Second)
		var atOnce int
		for _, lim := range members {
			n, _ := throttle.NewWriter(io.Discard, lim, throttle.WithContext(testkit.For(t, 1))).Write(zeros)
			atOnce += n
		}
		testkit.Within(t, "bytes at once", atOnce, 1, rate/5)
	})
}

func TestShortJobsKeepTheTotal(t *testing.T) {
	testkit.Simulation(t)
	for _, together := range []int{1, 5} {
		testkit.Virtual(t, fmt.Sprint(together), func(t *testing.T) {
			path, ctx := newPath(t), testkit.For(t, 10*time.Second)
			var sink job
			var wg sync.WaitGroup
			for range together {
				wg.Go(func() {
					for ctx.Err() == nil {
						lim := testkit.Must(local.Open(path, rate))
						_, _ = throttle.NewWriter(&sink, lim, throttle.WithContext(ctx)).Write(zeros[:900_000])
						testkit.OK(lim.Close())
						time.Sleep(70 * ms)
					}
				})
			}
			wg.Wait()
			testkit.Near(t, "bytes", sink.bytes.Load(), 10*rate, 0.012)
		})
	}
}

func TestADebtThatAMemberLeavesIsPaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		stays := bulk(t, open(t, path, rate))
		time.Sleep(time.Second)
		stays.bytes.Store(0)
		for i := range 100 {
			lim := open(t, path, rate)
			lim.Charge(rate / 100)
			if i%2 == 0 {
				synctest.Wait() // it has then reserved a lease for the debt, which must not count twice
			}
			testkit.OK(lim.Close())
			time.Sleep(50 * ms)
		}
		testkit.Near(t, "bytes", stays.bytes.Load(), 4*rate, 0.02)
	})
}

func TestSettingsReachAllMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		a, b, operator := open(t, path, rate), open(t, path, rate), open(t, path, throttle.Unlimited)
		jobs := []*job{bulk(t, a), bulk(t, b)}
		for _, step := range []struct {
			change func() error
			want   throttle.Rate
		}{
			{func() error { return operator.SetRate(2 * rate) }, 2 * rate},
			{operator.Pause, 0},
			{operator.Resume, 2 * rate},
			{func() error { return operator.SetRate(40_000) }, 40_000},
			{func() error { return b.SetConfiguredRate(rate / 2) }, 40_000},
			{operator.ResetRate, rate / 2},
		} {
			testkit.OK(step.change())
			gets(t, jobs, float64(step.want/2), float64(step.want/2))
		}
		testkit.Near(t, "the rate that the operator sees", operator.Rate(), rate/2, 0)
		jobs[1].stop()
		time.Sleep(500 * ms)
		gets(t, jobs[:1], rate) // the lowest rate counts only while its member is in use
	})
}

func TestAPauseReachesAMemberThatIsIdleOrHasNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		idle, slow := open(t, path, throttle.Unlimited), start(t, open(t, path, throttle.Unlimited), 1, ms)
		testkit.Must(idle.Take(t.Context(), 1))
		time.Sleep(time.Second)
		testkit.OK(open(t, path, rate).Pause())
		if _, err := idle.Take(testkit.For(t, ms), 1); err == nil {
			t.Error("the idle member granted a byte")
		}
		gets(t, []*job{slow}, 0)
	})
}

func TestInspect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		operator := open(t, path, throttle.Unlimited)
		jobs := []*job{bulk(t, open(t, path, rate, local.WithName("dump"), local.WithWeight(3)))}
		synctest.Wait()
		jobs = append(jobs, bulk(t, open(t, path, 2*rate, local.WithName("\x1b[2J\n\u202ea\xff"+strings.Repeat("é", 40)))))
		time.Sleep(10 * time.Second)
		want := local.Snapshot{Rate: rate, HighestConfigured: 2 * rate, Nodes: 2, Members: []local.Member{
			{Name: "dump", Weight: 3, Rate: 0.75 * rate, Bytes: 7.5 * rate},
			{Name: "\ufffd[2J\ufffd\ufffda" + strings.Repeat("é", 27), Weight: 1, Rate: 0.25 * rate, Bytes: 2.5 * rate},
		}}
		near := func(a, b float64) bool { return math.Abs(a-b) <= 0.05*max(a, b) }
		if diff := cmp.Diff(want, testkit.Must(operator.Inspect(t.Context())),
			cmpopts.IgnoreFields(local.Member{}, "PID"), cmpopts.SortSlices(func(a, b local.Member) bool { return a.Name < b.Name }),
			cmp.Comparer(func(a, b int64) bool { return near(float64(a), float64(b)) }),
			cmp.Comparer(func(a, b throttle.Rate) bool { return near(float64(a), float64(b)) })); diff != "" {
			t.Error(diff)
		}
		jobs[1].stop()
		time.Sleep(100 * ms)
		jobs[0].stop()
		time.Sleep(500 * ms)
		if diff := cmp.Diff(local.Snapshot{Rate: rate}, testkit.Must(operator.Inspect(t.Context()))); diff != "" {
			t.Errorf("with nobody in use: %s", diff)
		}
	})
}

func TestAMemberInAGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		group := fair.New(open(t, path, rate))
		jobs := []*job{bulk(t, testkit.Must(group.Share(4))), start(t, testkit.Must(group.Share(1)), 1000, 0), bulk(t, open(t, path, rate))}
		gets(t, jobs, 0.4*rate, 0.1*rate, 0.5*rate)
	})
}

func TestCloseEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := open(t, newPath(t), 1)
		time.AfterFunc(ms, func() { testkit.OK(lim.Close()) })
		_, waiting := io.Copy(io.Discard, throttle.NewReader(testkit.Zeros{}, lim))
		_, later := lim.Take(t.Context(), 1)
		_, ofNothing := lim.Take(t.Context(), 0)
		for _, err := range []error{waiting, later, ofNothing, lim.Pause()} {
			if !errors.Is(err, fs.ErrClosed) {
				t.Errorf("got %v, want fs.ErrClosed", err)
			}
		}
		lim.Charge(1)
		lim.Refund(1)
	})
}

func TestBadArguments(t *testing.T) {
	path := newPath(t)
	for want, open := range map[string]func() (*local.Limiter, error){
		"rate 0 is not positive":   func() (*local.Limiter, error) { return local.Open(path, 0) },
		"weight 0 is out of range": func() (*local.Limiter, error) { return local.Open(path, 1, local.WithWeight(0)) },
		"the path is empty":        func() (*local.Limiter, error) { return local.Open("", 1) },
		"is not a regular file":    func() (*local.Limiter, error) { return local.Open(filepath.Dir(path), 1) },
		"cannot create":            func() (*local.Limiter, error) { return local.Open(filepath.Join(path, "below"), 1) },
	} {
		if _, err := open(); err == nil || !strings.HasPrefix(err.Error(), "local: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANilOrZeroLimiterLimitsNothing(t *testing.T) {
	for _, lim := range []*local.Limiter{nil, {}} {
		testkit.Must(throttle.NewWriter(io.Discard, lim).Write(zeros))
		if lim.Rate() != throttle.Unlimited || lim.SetRate(1) == nil || lim.Pause() == nil || lim.Close() != nil {
			t.Errorf("%v has a rate, or can be changed", lim)
		}
	}
}
