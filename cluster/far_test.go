//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/testkit"
)

const ms = time.Millisecond

// busyAt returns a busy node for each round trip.
func busyAt(ctx context.Context, b *bridge, roundTrips ...time.Duration) (all []*member) {
	for _, roundTrip := range roundTrips {
		all = append(all, busy(ctx, b.over(roundTrip), 1, rate)...)
	}
	return all
}

// staysBelow checks that no second of the next few goes beyond the rate by more than the bucket's 100 ms.
func staysBelow(t *testing.T, seconds int, all ...*member) {
	t.Helper()
	for range seconds {
		_, total := rates(time.Second, all...)
		testkit.Within(t, "the total in a second", total, 0, 1.11*rate)
	}
}

func allOnline(t *testing.T, all ...*member) {
	t.Helper()
	for i, m := range all {
		if m.outages.Load() > 0 {
			t.Fatalf("node %d went offline", i)
		}
	}
}

func TestTheTotalHoldsAtAnyRoundTrip(t *testing.T) {
	testkit.Simulation(t)
	t.Parallel()
	for _, roundTrips := range [][]time.Duration{
		{450 * ms, 450 * ms, 450 * ms, 450 * ms, 450 * ms}, {90 * ms, 90 * ms, 90 * ms}, {220 * ms, 220 * ms, 220 * ms, 220 * ms},
		{40 * ms, 40 * ms}, {0, 30 * ms, 150 * ms, 500 * ms}, {500 * ms, 0},
	} {
		t.Run(fmt.Sprint(roundTrips), func(t *testing.T) {
			virtual(t, func(t *testing.T, b *bridge) {
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				last := len(roundTrips) - 1
				all := append(busyAt(ctx, b, roundTrips[:last]...), busyAt(t.Context(), b, roundTrips[last])...)
				staysBelow(t, 3, all...)
				eachGets(t, rate/float64(len(all)), 4*time.Second, all...)
				allOnline(t, all...)
				stop()
				time.Sleep(3 * time.Second)
				eachGets(t, rate, 2*time.Second, all[last])
			})
		})
	}
}

func TestANewcomerWaitsUntilAFarNodeHasSlowedDown(t *testing.T) {
	testkit.Simulation(t)
	for _, roundTrip := range []time.Duration{0, 500 * ms} {
		virtual(t, func(t *testing.T, b *bridge) {
			all := busyAt(t.Context(), b, 500*ms)
			time.Sleep(3 * time.Second)
			all = append(all, busyAt(t.Context(), b, roundTrip)...)
			staysBelow(t, 3, all...)
			eachGets(t, rate/2, 3*time.Second, all...)
		})
	}
}

func TestTheShareOfAFarNodeThatDiesComesBackWithin5s(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		doomed := b.over(500 * ms)
		busy(t.Context(), doomed, 1, rate)
		stays := busyAt(t.Context(), b, 500*ms)
		time.Sleep(5 * time.Second)
		doomed.cut.Store(true)
		time.Sleep(5 * time.Second)
		eachGets(t, rate, 2*time.Second, stays...)
	})
}

func TestAServerThatBecomesSlowKeepsTheTotal(t *testing.T) {
	testkit.Simulation(t)
	for _, roundTrip := range []time.Duration{450 * ms, 2 * time.Second} {
		virtual(t, func(t *testing.T, b *bridge) {
			client := b.over(0)
			all := busy(t.Context(), client, 5, rate)
			time.Sleep(time.Second)
			client.roundTrip.Store(int64(roundTrip))
			staysBelow(t, 25, all...)
			eachGets(t, rate/5, 5*time.Second, all...)
			if s := all[0].status.Load(); s.Offline {
				t.Errorf("slow answers did not count: %v", s.Err)
			}

			client.roundTrip.Store(0)
			staysBelow(t, 15, all...)
			client.cut.Store(true)
			testkit.Within(t, "time to notice an outage, once the slow answers are forgotten",
				testkit.Timed(func() { all[0].becomes(t, true) }), 0, 500*ms)
		})
	}
}

func TestFarNodesKeepTheTotalWhenTheServerReturnsEmpty(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all := busyAt(t.Context(), b, 100*ms, 300*ms, 400*ms, 500*ms)
		time.Sleep(4 * time.Second)
		b.outside(b.server.Kill)
		time.Sleep(5 * time.Second)
		b.outside(func() { testkit.OK(b.server.Restart()) })
		for range 6 {
			_, total := rates(time.Second, all...)
			testkit.Within(t, "the total in a second", total, 0.9*rate, 1.05*rate)
		}
	})
}

func TestANodeThatHasNoShareYetDoesNotHangInAnOutage(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		all := busyAt(t.Context(), b, 500*ms)
		time.Sleep(3 * time.Second)
		all = append(all, busyAt(t.Context(), b, 50*ms)...)
		time.Sleep(400 * ms)
		b.outside(b.server.Kill)
		time.Sleep(time.Second)
		each, total := rates(2*time.Second, all...)
		testkit.Within(t, "the newcomer's rate", each[1], 0.005*rate, 0.02*rate)
		testkit.Within(t, "the total", total, 0, 1.02*rate)
	})
}

func TestSettingsReachFarNodes(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		all, operator := busyAt(t.Context(), b, 400*ms, 400*ms), join(b, 1)
		time.Sleep(3 * time.Second)
		for _, set := range []throttle.Rate{rate / 100, rate * 2} {
			testkit.OK(operator.SetRate(set))
			time.Sleep(2 * time.Second)
			eachGets(t, float64(set)/2, 5*time.Second, all...)
		}
		testkit.OK(operator.Pause())
		time.Sleep(time.Second)
		eachGets(t, 0, 5*time.Second, all...)
		testkit.OK(operator.Resume())
		time.Sleep(time.Second)
		eachGets(t, rate, 5*time.Second, all...)
	})
}

func TestTheFirstCallHasLongerThanOthersUnlessATimeoutIsGiven(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		b.frozen.Store(true)
		for want, m := range map[time.Duration]*member{2650 * ms: join(b, rate), 50 * ms: join(b, rate, cluster.WithTimeout(50*ms))} {
			testkit.Near(t, "time to the first byte", testkit.Timed(func() { testkit.Must(m.Take(t.Context(), 1)) }), want, 0.05)
		}
	})
}

func TestASeriesOfNodesThatLeaveGetsTheRate(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		took := testkit.Timed(func() {
			for range 10 {
				m := join(b.over(0), rate)
				testkit.OK(throttle.WaitN(t.Context(), m, rate/5))
				testkit.OK(m.Leave(t.Context()))
				testkit.Near(t, "nodes in use", testkit.Must(m.Inspect(t.Context())).Nodes, 0, 0)
			}
		})
		testkit.Near(t, "time", took, 2*time.Second, 0.02)
	})
}

func TestANodeThatLeavesWhileInUseJoinsAgain(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 1, rate)
		for range 20 {
			time.Sleep(37 * ms)
			testkit.OK(all[0].Leave(t.Context()))
		}
		eachGets(t, rate, time.Second, all...)
		testkit.OK(join(b, rate).Leave(t.Context()))
		testkit.OK((*cluster.Limiter)(nil).Leave(t.Context()))
	})
}

// slowToLeave is a client whose calls to leave take longer on their way than its other calls.
type slowToLeave struct{ *bridge }

func (c slowToLeave) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	if args[0] == "leave" {
		time.Sleep(2 * ms)
	}
	return c.bridge.EvalSha(ctx, sha, keys, args...)
}

func TestANodeThatJoinsAgainDoesNotOvertakeItsCallToLeave(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), slowToLeave{b}, 1, rate)
		time.Sleep(time.Second)
		testkit.OK(all[0].Leave(t.Context()))
		_, total := rates(100*ms, all...)
		testkit.Near(t, "the rate in the next 100 ms, to within a chunk and a call", total, rate, 0.11)
	})
}

func TestAFarNodeTakesUpAShareAsSoonAsItHearsOfIt(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		ctx, stop := context.WithCancel(t.Context())
		stays := busyAt(t.Context(), b, 500*ms)
		busyAt(ctx, b, 0, 0, 0, 0, 0, 0, 0)
		time.Sleep(4 * time.Second)
		stop()
		time.Sleep(900 * ms)
		eachGets(t, rate, time.Second, stays...)
	})
}

func TestAFarNodeOutlastsAShortRest(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		m := join(b.over(500*ms), rate)
		testkit.OK(throttle.WaitN(t.Context(), m, 2*rate))
		time.Sleep(1200 * ms)
		testkit.Within(t, "wait", testkit.Timed(func() { testkit.Must(m.Take(t.Context(), 1000)) }), 0, 10*ms)
	})
}

func TestAnOutageIsNotTakenForTheUsualRoundTrip(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		ctx, stop := context.WithCancel(t.Context())
		m := busy(ctx, b, 1, rate)[0]
		b.frozen.Store(true)
		time.Sleep(time.Minute)
		b.frozen.Store(false)
		time.Sleep(100 * ms)
		stop()
		time.Sleep(2 * time.Second)
		testkit.Near(t, "nodes in use", testkit.Must(join(b, m.Rate()).Inspect(t.Context())).Nodes, 0, 0)
	})
}

func TestALeaseCoversRepliesThatAreSlowNowAndThen(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		client := b.over(0)
		all := busy(t.Context(), client, 1, rate)
		go func() {
			for i := 0; t.Context().Err() == nil; i++ {
				client.roundTrip.Store(int64(140 * ms * time.Duration(i%2)))
				time.Sleep(300 * ms)
			}
		}()
		time.Sleep(2 * time.Second)
		eachGets(t, rate, 5*time.Second, all...)
	})
}

func TestTheFirstNodeToFindTheServerAgainKeepsToItsShare(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		first, second := b.over(0), b.over(0)
		all := append(busy(t.Context(), first, 1, rate), busy(t.Context(), second, 1, rate)...)
		time.Sleep(time.Second)
		first.cut.Store(true)
		second.cut.Store(true)
		time.Sleep(5 * time.Second)
		first.cut.Store(false)
		time.Sleep(200 * ms)
		eachGets(t, rate/2, 1500*ms, all...)
	})
}

// A far node that lowers its reservation can leave the bucket in debt, by a second or so of the rate at that time.
func TestADebtFromAHigherRateDoesNotStallALowerOne(t *testing.T) {
	testkit.Simulation(t)
	for _, higher := range []throttle.Rate{100 * rate, throttle.Unlimited} {
		virtual(t, func(t *testing.T, b *bridge) {
			m, operator := join(b.over(500*ms), rate).write(t.Context(), throttle.MiB, 10*ms), join(b, 1)
			time.Sleep(3 * time.Second)
			testkit.OK(operator.SetRate(higher))
			time.Sleep(600 * ms)
			testkit.OK(operator.ResetRate())
			time.Sleep(time.Second)
			staysBelow(t, 3, m)
			eachGets(t, rate, 3*time.Second, m)
		})
	}
}
