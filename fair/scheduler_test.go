package fair_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

// Each test here fails without one of the scheduler's departures from start-time fair queueing.

// writeInSpells writes for busy, stays away for idle, and so on until the test ends.
func writeInSpells(t *testing.T, lim throttle.Limiter, busy, idle time.Duration) *stream {
	s := new(stream)
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		w := throttle.NewWriter(s, lim, throttle.WithContext(t.Context()))
		for t.Context().Err() == nil {
			for began := time.Now(); time.Since(began) < busy && t.Context().Err() == nil; {
				_, _ = w.Write(zeros[:1000])
			}
			time.Sleep(idle)
		}
	}()
	return s
}

func TestAWriterThatStallsBrieflyCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		stalling := writeInSpells(t, share(g, 1), 75*time.Millisecond, 5*time.Millisecond)
		gets(t, map[*stream]float64{stalling: 500_000, start(t, share(g, 1), throttle.MiB, 0): 500_000})
	})
}

func TestAWriterThatStaysAwayLongCatchesUpNothing(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		absent := writeInSpells(t, share(g, 1), 200*time.Millisecond, 200*time.Millisecond)
		start(t, share(g, 1), throttle.MiB, 0)
		testkit.Near(t, "rate", ratesOver(20*time.Second, absent)[0], 250_000, 0.07)
	})
}

func TestAShareThatWasLightForLongGetsNoBurst(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		bulk, s := start(t, share(g, 1), throttle.MiB, 0), share(g, 1)
		w := throttle.NewWriter(new(stream), s)
		for range 1000 {
			testkit.Must(w.Write(zeros[:1000]))
			time.Sleep(13 * time.Millisecond)
		}
		start(t, s, throttle.MiB, 0)
		testkit.Near(t, "rate of the other share", ratesOver(time.Second, bulk)[0], 500_000, 0.07)
	})
}

// After a petabyte at weight 1, a float64 could not count a small write at the largest weight.
func TestSharesAreExactAfterAnyNumberOfBytes(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(throttle.MB)
		g := fair.New(forgiving{parent})
		ctx, leave := context.WithCancel(t.Context())
		early := share(g, 1)
		keepWriting(ctx, t, new(stream), early, 1000)
		time.Sleep(time.Second)
		for range 1 << 20 {
			early.Charge(1 << 30)
		}
		time.Sleep(time.Second)
		small, large := start(t, share(g, 1_000_000), 500, 0), start(t, share(g, 1_000_000), throttle.MiB, 0)
		leave()
		gets(t, map[*stream]float64{small: 500_000, large: 500_000})
	})
}

// forgiving is a parent that ignores charges.
type forgiving struct{ throttle.Limiter }

func (forgiving) Charge(int) {}

// With a small burst the parent makes the group wait many times in a millisecond.
func TestAWriterThatRestsKeepsItsPartAtAHighRate(t *testing.T) {
	testkit.Simulation(t)
	for _, rest := range []time.Duration{10 * time.Microsecond, 50 * time.Microsecond, 150 * time.Microsecond} {
		testkit.Virtual(t, rest.String(), func(t *testing.T) {
			g := fair.New(newBucket(200*throttle.MB, bucket.WithBurst(2048)))
			resting, bulk := start(t, share(g, 1), 64*throttle.KiB, rest), start(t, share(g, 1), throttle.MiB, 0)
			time.Sleep(10 * time.Millisecond)
			rates := ratesOver(100*time.Millisecond, resting, bulk)
			testkit.Near(t, "rate of the resting writer", rates[0], 100e6, 0.03)
		})
	}
}

func TestNothingIsReservedForLongForSharesThatLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(throttle.MB)
		g := fair.New(parent)
		s := share(g, 1)
		for _, each := range []*fair.Share{s, share(g, 1), share(g, 1)} {
			go func() { _ = throttle.WaitN(t.Context(), each, 1000) }()
			synctest.Wait()
		}
		steady := start(t, s, 3000, 10*time.Millisecond)
		for range 20 {
			time.Sleep(17 * time.Millisecond)
			synctest.Wait()
			testkit.Within(t, "bytes in hand", parent.Stats().Bytes-steady.bytes.Load()-3000, 0, 40_000)
		}
	})
}

func TestTurnsAllowForARivalThatOftenWaitsForItsOwnLimit(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		rival := throttle.Chain(newBucket(600*throttle.KB), share(g, 5))
		for range 2 {
			start(t, rival, 32*throttle.KiB, 10*time.Microsecond)
		}
		start(t, share(g, 1), throttle.MiB, 0)
		sinks, s := make([]gapMeter, 6), share(fair.New(share(g, 2)), 1)
		for i := range sinks {
			keepWriting(t.Context(), t, &sinks[i], s, throttle.MiB)
		}
		time.Sleep(time.Second)
		for i := range sinks {
			sinks[i].restart()
		}
		time.Sleep(5 * time.Second)
		for i := range sinks {
			testkit.Within(t, "longest wait for a turn", sinks[i].restart(), 0, 100*time.Millisecond)
		}
	})
}

func TestTurnsAllowForARivalBetweenItsWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		s := share(g, 1)
		start(t, s, throttle.MiB, 0)
		start(t, share(g, 9), 9000, 50*time.Millisecond)
		time.Sleep(time.Second)
		largest := 0
		for range 1000 {
			time.Sleep(time.Millisecond)
			largest = max(largest, s.Chunk())
		}
		testkit.Near(t, "the largest turn, which is 45 ms of a tenth of the rate", largest, 4500, 0.01)
	})
}

func TestAWriterThatTimesOutAndTriesAgainKeepsItsPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		impatient, s := new(stream), share(g, 20)
		var wg sync.WaitGroup
		t.Cleanup(wg.Wait)
		wg.Go(func() {
			for t.Context().Err() == nil {
				attempt, cancel := context.WithTimeout(t.Context(), 97*time.Millisecond)
				_, _ = throttle.NewWriter(impatient, s, throttle.WithContext(attempt)).Write(zeros[:throttle.MiB])
				cancel()
				time.Sleep(10 * time.Microsecond)
			}
		})
		rates := ratesOver(10*time.Second, impatient, start(t, share(g, 1), throttle.MiB, 0))
		testkit.Near(t, "ratio of the rates", rates[0]/rates[1], 20, 0.03)
	})
}

func TestASmallCallBelowTheLimitAllocatesNothing(t *testing.T) {
	p := make([]byte, 64)
	for _, c := range smallCalls(t.Context()) {
		time.Sleep(time.Millisecond) // the buckets start empty
		testkit.Near(t, "allocations of "+c.name, testing.AllocsPerRun(1000, func() { testkit.Must(c.call(p)) }), 0, 0)
	}
}

// A download asks for each block with 17 bytes, and has it when the peer has answered. It would lose much of its speed
// if the requests had to wait for the parent's next grant.
func TestSmallRequestsKeepTheirPaceBesideABulkUpload(t *testing.T) {
	testkit.Simulation(t)
	for _, rate := range []throttle.Rate{100 * throttle.KB, throttle.MB, 10 * throttle.MB} {
		for _, answer := range []time.Duration{time.Millisecond, 4 * time.Millisecond, 13 * time.Millisecond} {
			for _, uploads := range []int{1, 8} {
				testkit.Virtual(t, fmt.Sprint(uploads, " uploads at ", rate, ", answers in ", answer), func(t *testing.T) {
					g, uploaded := fair.New(newBucket(rate)), new(stream)
					for range uploads {
						keepWriting(t.Context(), t, uploaded, share(g, 1), throttle.MiB)
					}
					requests, pace := start(t, share(g, 1), 17, answer), 17/answer.Seconds()
					time.Sleep(200 * time.Millisecond)
					rates := ratesOver(2*time.Second, requests, uploaded)
					due := min(pace, float64(rate)/float64(1+uploads))
					testkit.Within(t, "rate of the requests", rates[0], 0.9*due, min(1.05*pace, 1.05*due+callsize.Credit/2))
					testkit.Near(t, "rate of both", rates[0]+rates[1], float64(rate), 0.02)
				})
			}
		}
	}
}

// slowGroup returns a group that gets 1 kB/s, and so earns the floor of a turn in half a second.
func slowGroup(t *testing.T) *fair.Group {
	outer := fair.New(newBucket(100 * throttle.KB))
	start(t, share(outer, 99), throttle.MiB, 0)
	return fair.New(share(outer, 1))
}

func TestMessagesInASlowGroupDoNotWaitForWholeTurns(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		size, bulkWeight int
		every            time.Duration
	}{
		"small messages":             {10, 1, 50 * time.Millisecond},
		"larger messages":            {100, 1, 500 * time.Millisecond},
		"a sender with a low weight": {10, 12, 500 * time.Millisecond},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			g := slowGroup(t)
			start(t, share(g, c.bulkWeight), throttle.MiB, 0)
			w := throttle.NewWriter(io.Discard, share(g, 1))
			for range 2 * callsize.Credit / c.size { // well beyond the credit of a new stream
				time.Sleep(c.every)
				testkit.Within(t, "wait", testkit.Timed(func() { testkit.Must(w.Write(zeros[:c.size])) }), 0, 100*time.Millisecond)
			}
		})
	}
}

// The writers need some 100 ms to spend a budget, and the parent makes nobody wait meanwhile.
func TestABudgetThatTakesLongToSpendIsDividedByWeight(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(testkit.Must(period.New(throttle.MB, period.WithPeriod(time.Second))))
		slow, fast := start(t, share(g, 1), 1000, 200*time.Microsecond), start(t, share(g, 1), 10_000, time.Millisecond)
		time.Sleep(1500 * time.Millisecond)
		gets(t, map[*stream]float64{slow: 500_000, fast: 500_000})
	})
}

// An inner group gets less than the rate that its parent reports, even while it is busy.
func TestAWriterThatRestsKeepsItsPartInAnInnerGroup(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		outer := fair.New(newBucket(50*throttle.MB, bucket.WithBurst(2048)))
		start(t, share(outer, 1), throttle.MiB, 0)
		g := fair.New(share(outer, 1))
		resting := start(t, share(g, 1), 16*throttle.KiB, 300*time.Microsecond)
		start(t, share(g, 1), throttle.MiB, 0)
		time.Sleep(10 * time.Millisecond)
		testkit.Near(t, "rate of the resting writer", ratesOver(100*time.Millisecond, resting)[0], 12.5e6, 0.03)
	})
}

func TestTheChunkIsWholeAgainOnceACrowdHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(throttle.MB)
		g := fair.New(parent)
		for range 50 {
			keepWriting(testkit.For(t, 300*time.Millisecond), t, new(stream), share(g, 1), throttle.MiB)
		}
		time.Sleep(time.Second)
		testkit.Near(t, "chunk", share(g, 1).Chunk(), parent.Chunk(), 0)
	})
}

func TestEqualRequestsAreServedInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, waits := fair.New(newBucket(10*throttle.KB)), make([]time.Duration, 10)
		var wg sync.WaitGroup
		for i := range waits {
			wg.Go(func() { waits[i] = testkit.Timed(func() { testkit.Must(share(g, 1).Take(t.Context(), 100)) }) })
			synctest.Wait()
		}
		wg.Wait()
		if !slices.IsSorted(waits) {
			t.Errorf("the callers waited %v, want the earlier to wait less", waits)
		}
	})
}

// If each of them paid in parts, none would return until all did.
func TestReadersThatGetDataTogetherReturnOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, waits := fair.New(newBucket(throttle.MB)), make([]time.Duration, 100)
		var wg sync.WaitGroup
		for i := range waits {
			r := throttle.NewReader(lateSource{}, share(g, 1))
			wg.Go(func() { waits[i] = testkit.Timed(func() { testkit.Must(r.Read(make([]byte, 10_000))) }) })
		}
		wg.Wait()
		slices.Sort(waits)
		testkit.Within(t, "median wait", waits[50], 400*time.Millisecond, 600*time.Millisecond)
	})
}

// A lateSource fills each read after a millisecond.
type lateSource struct{}

func (lateSource) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return len(p), nil
}

func TestWeightsHoldWhileMessagesComeAndGo(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := slowGroup(t)
		light, heavy := start(t, share(g, 1), throttle.MiB, 0), start(t, share(g, 5), throttle.MiB, 0)
		s := share(g, 5)
		for range 30 {
			keepWriting(testkit.For(t, 700*time.Millisecond), t, new(stream), s, 10)
			time.Sleep(2 * time.Second)
		}
		testkit.Near(t, "ratio of the rates", float64(heavy.bytes.Load())/float64(light.bytes.Load()), 5, 0.15)
	})
}

func TestASenderOfMessagesThatSpeedsUpGetsOnlyItsPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		start(t, share(g, 9), throttle.MiB, 0)
		s := share(g, 1)
		for range 1000 {
			testkit.OK(throttle.WaitN(t.Context(), s, 17))
			time.Sleep(4 * time.Millisecond)
		}
		testkit.Near(t, "rate", ratesOver(2*time.Second, start(t, s, 200, time.Millisecond))[0], 100_000, 0.07)
	})
}
