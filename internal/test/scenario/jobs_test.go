package scenario

import (
	"context"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/test/jobs"
	"github.com/throttle/throttle/internal/test/testkit"
)

// The benchmarks run the whole grid, and this test a sample of it.
func TestJobsOfManyFilesKeepUpWithXTime(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		grid []jobs.Job
		opts []bucket.Option
	}{
		"with no settings":               {jobs.Grid(0), nil},
		"with pauses and the same burst": {jobs.Grid(0, 100*time.Millisecond, 400*time.Millisecond), []bucket.Option{bucket.WithBurstTime(time.Second)}},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var behind []jobs.Job
			for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(c.grid))[:150] {
				j := c.grid[i]
				ours, theirs := j.Run(j.Ours(newBucket(j.Limit, c.opts...))), j.Run(j.XTime())
				testkit.Within(t, j.String(), ours, 0.8*theirs, 1.15)
				if ours < 0.9*theirs {
					behind = append(behind, j)
				}
			}
			if len(behind) > 3 {
				t.Errorf("more than 2%% of the jobs got under 90%% of x/time's rate: %v", behind)
			}
		})
	}
}

func TestSlowCallsGetTheRateUnderEveryCombination(t *testing.T) {
	testkit.Simulation(t)
	const r = throttle.MB
	for name, over := range map[string]func(throttle.Limiter) throttle.Limiter{
		"a bucket": func(lim throttle.Limiter) throttle.Limiter { return lim },
		"a chain":  func(lim throttle.Limiter) throttle.Limiter { return throttle.Chain(lim, newBucket(r)) },
		"a share":  func(lim throttle.Limiter) throttle.Limiter { return share(fair.New(lim)) },
		"Unwrap":   func(lim throttle.Limiter) throttle.Limiter { return &wrapped{Limiter: lim} },
		"a key": func(lim throttle.Limiter) throttle.Limiter {
			return fair.NewKeyed(func(int) (throttle.Limiter, error) { return lim, nil }).Get(0)
		},
	} {
		for file, want := range map[time.Duration]float64{30 * time.Millisecond: 0.3, 300 * time.Millisecond: 1, 0: 1} {
			testkit.Virtual(t, name+"/"+file.String(), func(t *testing.T) {
				j := jobs.Job{Limit: r, Latency: 100 * time.Millisecond, Buffer: throttle.MiB, File: file, Streams: 1}
				for _, j.Reads = range []bool{false, true} {
					testkit.Near(t, j.String(), j.Run(j.Ours(over(newBucket(r)))), want, 0.03)
				}
			})
		}
	}
}

func TestEveryWayToMoveBytesSavesDuringSlowCalls(t *testing.T) {
	testkit.Simulation(t)
	eachTransfer(t, "", func(t *testing.T, tr transfer) {
		s := tr.start(t, newBucket(throttle.MB), roundTrip(200*time.Millisecond), 8*throttle.MiB)
		time.Sleep(5 * time.Second)
		total, _ := s.during(30 * time.Second)
		testkit.Near(t, "rate", total/30, throttle.MB, 0.03)
	})
}

// saved returns what lim grants at once.
func saved(t *testing.T, lim *bucket.Limiter) int {
	return testkit.Must(lim.Take(t.Context(), throttle.GB))
}

func TestOnlyALearnedCostEarnsMoreThanTheBurst(t *testing.T) {
	const r, burst, ms = throttle.MB, 50 * throttle.KB, time.Millisecond
	for name, c := range map[string]struct {
		opts        []bucket.Option
		usual, last func(int) time.Duration // the cost of the first calls, and that of one more
		calls       int
		idle        time.Duration
		least, most int
	}{
		"a fixed cost":                  {nil, roundTrip(100 * ms), roundTrip(100 * ms), 1, 0, 100_000, 150_000},
		"at most a second of it":        {nil, roundTrip(300 * ms), roundTrip(300 * ms), 30, 0, r, r},
		"not for long after the job":    {nil, roundTrip(100 * ms), roundTrip(100 * ms), 1, time.Second, burst, burst},
		"not a stall":                   {nil, roundTrip(0), roundTrip(900 * ms), 1, 0, burst, burst},
		"not a stall of a slow store":   {nil, roundTrip(100 * ms), roundTrip(900 * ms), 1, 0, burst, burst},
		"not a link that is only slow":  {nil, link(r / 10), link(r / 10), 5, 0, burst, burst},
		"not with a burst that was set": {[]bucket.Option{bucket.WithBurstTime(50 * ms)}, roundTrip(100 * ms), roundTrip(100 * ms), 1, 0, burst, burst},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim, s := newBucket(r, c.opts...), &store{cost: c.usual}
			w := throttle.NewWriter(s, lim)
			testkit.Must(w.Write(scratch[:3*r]))
			saved(t, lim)
			s.cost = c.last
			for range c.calls {
				testkit.Must(w.Write(scratch[:20_000]))
			}
			time.Sleep(c.idle)
			testkit.Within(t, "bytes saved", saved(t, lim), c.least, c.most)
		})
	}
}

func TestIdleTimeIsNotPaidOutThroughSlowCalls(t *testing.T) {
	for name, between := range map[string]func(throttle.Limiter){
		"to the slow job": func(throttle.Limiter) {},
		"after another stream has used the rate": func(lim throttle.Limiter) {
			testkit.Must(throttle.NewWriter(io.Discard, lim).Write(scratch[:throttle.MB]))
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := newBucket(throttle.MB)
			w := throttle.NewWriter(&store{cost: roundTrip(100 * time.Millisecond)}, lim)
			testkit.Must(w.Write(scratch[:3*throttle.MB]))
			time.Sleep(time.Minute)
			between(lim)
			took := testkit.Timed(func() {
				for range 30 {
					testkit.Must(w.Write(scratch[:140_000]))
				}
			})
			testkit.Within(t, "time", took, 4150*time.Millisecond, 4400*time.Millisecond)
		})
	}
}

// A localDisk is a store of another type.
type localDisk struct{ *store }

func TestStreamsOfAnotherKindKeepTheirSmallCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, remote := newBucket(throttle.MB), &store{cost: roundTrip(100 * time.Millisecond)}
		testkit.Must(throttle.NewWriter(remote, lim).Write(scratch[:2*throttle.MB]))

		disk := &store{cost: roundTrip(0)}
		testkit.Must(throttle.NewWriter(localDisk{disk}, lim).Write(scratch[:throttle.MB]))
		testkit.Near(t, "the first write to another type", disk.sizes[0], 10_000, 0)
		n := testkit.Must(throttle.NewReader(remote, lim).Read(scratch))
		testkit.Near(t, "the first read from the same type", n, 10_000, 0)

		remote.sizes = nil
		testkit.Must(throttle.NewWriter(remote, lim).Write(scratch[:throttle.MB]))
		testkit.Within(t, "the first write of the next file", remote.sizes[0], 100_000, 400_000)
	})
}

func TestAQuickStreamDoesNotEraseWhatASlowOneLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, remote := newBucket(throttle.MB), &store{cost: roundTrip(100 * time.Millisecond)}
		quick := throttle.NewWriter(&store{cost: roundTrip(0)}, lim)
		for _, w := range []io.Writer{quick, throttle.NewWriter(remote, lim), quick} {
			testkit.Must(w.Write(scratch[:throttle.MB]))
		}
		remote.sizes = nil
		testkit.Must(throttle.NewWriter(remote, lim).Write(scratch[:throttle.MB]))
		testkit.Within(t, "the first write of the next file", remote.sizes[0], 100_000, 400_000)
	})
}

func TestATotalRemembersForTransfersWithLimitsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		total := newBucket(throttle.MB)
		j := jobs.Job{Limit: throttle.MB, Latency: 100 * time.Millisecond, Buffer: throttle.MiB, File: 30 * time.Millisecond, Streams: 1}
		part := j.Run(func(ctx context.Context, store io.ReadWriter) func([]byte) (int, error) {
			return j.Ours(throttle.Chain(newBucket(100*throttle.MB), total))(ctx, store)
		})
		testkit.Near(t, "part of the limit", part, 0.3, 0.03)
	})
}

func TestASlowCallEarnsNothingWhileOthersUseTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(throttle.MB)
		time.Sleep(time.Minute)
		testkit.OK(throttle.WaitN(t.Context(), lim, throttle.MB))
		facts.Of(lim).RestoreOverflow(900 * time.Millisecond)
		testkit.Near(t, "the next grant", saved(t, lim), 10_000, 0)
	})
}
