//go:build unix

package cluster_test

import (
	"context"
	"crypto/rand"
	"io"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

const rate = 40 * throttle.MB

type control struct{ *cluster.Limiter }

func (c control) Pause()  { testkit.OK(c.Limiter.Pause()) }
func (c control) Resume() { testkit.OK(c.Limiter.Resume()) }

func TestConformance(t *testing.T) {
	testkit.Simulation(t)
	t.Parallel()
	b := newBridge(t)
	limitertest.Run(t, limitertest.Subject{
		New: func(t *testing.T, rate throttle.Rate) (throttle.Limiter, limitertest.Control) {
			b.enter(t)
			lim := testkit.Must(cluster.New(b, rand.Text(), rate))
			return lim, control{lim}
		},
		Burst:    func(r throttle.Rate) int64 { return int64(r) / 20 },
		LongWait: 90 * time.Second,
		Exempt: map[string]string{
			"idle time earns one burst":      "an idle node holds nothing",
			"a higher rate reaches a waiter": "it does with the next lease, which TestSettingsReachAllNodes checks",
		},
	})
}

func TestTheRateHoldsOnCoarseTimers(t *testing.T) {
	b := newBridge(t)
	limitertest.CheckCoarseTimers(t, func(t *testing.T, r throttle.Rate) throttle.Limiter {
		b.enter(t)
		return testkit.Must(cluster.New(b, rand.Text(), r))
	})
}

func TestBusyNodesGetEqualShares(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		alone := join(b, rate)
		took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), alone, rate)) })
		testkit.Near(t, "time for a node alone", took, time.Second, 0.001)

		ctx, leave := context.WithCancel(t.Context())
		stays, leaves := busy(t.Context(), b, 1, rate), busy(ctx, b, 7, rate)
		time.Sleep(time.Second)
		calls := b.calls.Load()
		eachGets(t, rate/8, 3*time.Second, append(leaves, stays...)...)
		testkit.Within(t, "calls a second for each node", float64(b.calls.Load()-calls)/3/8, 1, 50)
		leave()
		time.Sleep(100 * time.Millisecond)
		eachGets(t, rate, time.Second, stays...)
	})
}

func TestWhatANodeLeavesGoesToTheOthers(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 2, rate)
		steady := join(b, rate).write(t.Context(), 40_000, 10*time.Millisecond)
		for range 10 { // each of these goes idle between its writes
			join(b, rate).write(t.Context(), 1000, time.Second)
			time.Sleep(97 * time.Millisecond)
		}
		waits := steady.Stats().Waits
		each, total := rates(3*time.Second, append(all, steady)...)
		testkit.Near(t, "the total", total, rate, 0.02)
		testkit.Near(t, "the light node's rate", each[2], 4*throttle.MB, 0.02)
		testkit.Near(t, "its waits in a steady state", steady.Stats().Waits-waits, 0, 0)
	})
}

func TestTheFlowIsEven(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 4, rate)
		time.Sleep(time.Second)
		for range 50 {
			each, _ := rates(30*time.Millisecond, all[0])
			testkit.Near(t, "the rate in 30 ms", each[0], rate/4, 0.35)
		}
	})
}

func TestAnIdleNodeIsQuiet(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		share := testkit.Must(fair.New(throttle.Chain(join(b, rate))).Share(1))
		testkit.OK(throttle.WaitN(t.Context(), share, throttle.MB))
		time.Sleep(time.Second)
		calls := b.calls.Load()
		time.Sleep(time.Hour)
		testkit.Near(t, "calls while idle", b.calls.Load()-calls, 0, 0)
		testkit.Near(t, "time", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), share, rate)) }), time.Second, 0.001)
	})
}

func TestSettingsReachAllNodes(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all, operator := busy(t.Context(), b, 2, rate), join(b, 1)
		after := func(err error, each float64) {
			t.Helper()
			testkit.OK(err)
			time.Sleep(500 * time.Millisecond)
			eachGets(t, each, time.Second, all...)
		}
		after(operator.SetRate(rate*3), rate*3/2)
		after(all[0].SetRate(600_000), 300_000)
		all = append(all, busy(t.Context(), b, 1, rate)...)
		after(nil, 200_000) // a node that starts does not undo it
		after(operator.Pause(), 0)
		if s := all[2].status.Load(); !s.Paused || s.Rate != 600_000 || all[2].Rate() != 600_000 {
			t.Errorf("status %+v", s)
		}
		after(all[1].Resume(), 200_000)
		after(operator.ResetRate(), rate/3)
		after(all[0].SetConfiguredRate(rate/10), rate/30) // the lowest applies
		after(all[0].SetConfiguredRate(throttle.Unlimited), rate/3)
	})
}

func TestNodesGoOnWhileRedisIsAway(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 4, rate)
		time.Sleep(time.Second)
		b.outside(b.server.Kill)
		time.Sleep(150 * time.Millisecond)
		newcomers := []*member{
			join(b, rate, cluster.WithFallback(1234)), join(b, 12_340), join(b, throttle.Unlimited),
			join(b, 500, cluster.WithFallback(throttle.MB)),
		}
		for i, want := range []int{1234, 1234, throttle.MB, 500} {
			took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), newcomers[i], want)) })
			testkit.Near(t, "a second of the fallback rate", took, time.Second, 0.01)
		}
		testkit.OK(all[0].SetConfiguredRate(rate / 10))
		eachGets(t, rate/40, 5*time.Second, all[0])
		testkit.OK(all[0].SetConfiguredRate(rate))
		eachGets(t, rate/4, 30*time.Second, all...)
		if s := all[0].status.Load(); !s.Offline || s.Err == nil || s.Share != rate/4 || all[0].Pause() == nil {
			t.Errorf("status %+v, or Pause succeeded", s)
		}

		b.outside(func() { testkit.OK(b.server.Restart()) })
		for range 30 {
			_, total := rates(100*time.Millisecond, all...)
			testkit.Near(t, "the total in 100 ms, on return", total, rate, 0.1)
		}
		if s := all[0].status.Load(); s.Offline || s.Err != nil {
			t.Errorf("status %+v", s)
		}
	})
}

func TestNodesGoOnWhileRedisIsFrozen(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 4, rate)
		time.Sleep(time.Second)
		b.frozen.Store(true)
		testkit.Within(t, "time to notice", testkit.Timed(func() { all[0].becomes(t, true) }), 150*time.Millisecond, 180*time.Millisecond)
		time.Sleep(25 * time.Millisecond) // the others call at other moments
		eachGets(t, rate/4, 10*time.Second, all...)
		b.frozen.Store(false)
		all[0].becomes(t, false)
		eachGets(t, rate/4, 5*time.Second, all...)
	})
}

func TestLostAndRepeatedCallsEarnNothing(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 4, rate)
		time.Sleep(time.Second)
		b.loseEvery.Store(37)
		_, total := rates(5*time.Second, all...)
		testkit.Within(t, "the total with lost replies", total, 0.9*rate, 1.005*rate)
		b.repeats.Store(1)
		_, total = rates(5*time.Second, all...)
		testkit.Within(t, "the total with repeated calls", total, 0.9*rate, 1.005*rate)
	})
}

func TestTheServersClockSteps(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 2, rate)
		time.Sleep(time.Second)
		for _, step := range []time.Duration{-time.Hour, 2 * time.Hour} {
			b.offset.Add(step.Microseconds())
			eachGets(t, rate/2, 2*time.Second, all...)
		}
	})
}

func TestExtremes(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		ctx, stop := context.WithCancel(t.Context())
		all := busy(ctx, b, 2, 3)
		_, total := rates(20*time.Second, all...)
		testkit.Near(t, "the total at 3 B/s", total, 3, 0.05)
		stop()

		m := all[0]
		for _, huge := range []throttle.Rate{1<<53 - 1, 1<<53 + 1, throttle.Unlimited - 1, throttle.Unlimited} {
			testkit.OK(m.SetRate(huge))
			testkit.OK(throttle.WaitN(testkit.For(t, time.Second), m, math.MaxInt32))
			if time.Sleep(time.Second); m.Rate() != huge {
				t.Errorf("Rate = %d, want %d", m.Rate(), huge)
			}
		}
		testkit.OK(all[1].SetRate(1000))
		m.Refund(math.MaxInt)
		testkit.Near(t, "time after no limit", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), m, 1000)) }), time.Second, 0.06)
		m.Charge(math.MaxInt)
		m.Charge(math.MaxInt)
		if _, err := m.Take(testkit.For(t, 10*time.Second), 1); err == nil {
			t.Error("a byte was granted after a huge charge")
		}
	})
}

func TestNodesWhoseAnswersComeLateStillGiveWay(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		var all []*member
		for range 4 {
			all = append(all, busy(t.Context(), b.over(160*time.Millisecond), 1, rate)...)
			time.Sleep(time.Second)
		}
		_, total := rates(3*time.Second, all...)
		testkit.Within(t, "the total", total, 0.9*rate, 1.02*rate)
	})
}

func TestAnIdleNodeDoesNotTrustAnOldUnlimited(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		m := join(b, throttle.Unlimited)
		testkit.OK(throttle.WaitN(t.Context(), m, throttle.GB))
		time.Sleep(time.Minute)
		testkit.OK(join(b, 1).Pause())
		if n, err := m.Take(testkit.For(t, time.Second), throttle.GB); err == nil {
			t.Errorf("%d bytes were granted during a pause", n)
		}
	})
}

func TestSmallSharesAreEqual(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		// With no round trip at all, a byte falls due at the very instant of a call, and the order of the two goroutines
		// decides whether the node reports a waiter.
		all := busy(t.Context(), b.over(200*time.Microsecond), 8, 10)
		time.Sleep(5 * time.Second)
		eachGets(t, 1.25, 20*time.Second, all...)
	})
}

func TestASmallWriteDoesNotQueueBehindCopies(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		node := join(b, throttle.MB)
		for range 16 {
			node.write(t.Context(), throttle.MiB, 0)
		}
		time.Sleep(time.Second)
		w := throttle.NewWriter(io.Discard, node.Limiter)
		var waits []time.Duration
		for range 200 {
			time.Sleep(10300 * time.Microsecond)
			waits = append(waits, testkit.Timed(func() { testkit.Must(w.Write(make([]byte, 64))) }))
		}
		slices.Sort(waits)
		testkit.Within(t, "the median wait", waits[100], 0, 2*time.Millisecond)
		testkit.Within(t, "the wait at p99", waits[198], 0, 12*time.Millisecond)
	})
}
