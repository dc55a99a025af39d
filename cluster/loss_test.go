//go:build unix

package cluster_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/testkit"
)

// empty does to the key what a restart without persistence, an eviction or its expiry does.
func (b *bridge) empty() {
	b.outside(func() { testkit.OK(b.client.FlushAll(context.Background()).Err()) })
}

func TestWhatAppliesWhenAStoredSettingIsGone(t *testing.T) {
	testkit.Simulation(t)
	const stored, off = 1000, throttle.Unlimited
	t.Parallel()
	reset := func(b *bridge) { testkit.OK(join(b, off).ResetRate()) }
	released := func(args ...any) func(*bridge) {
		return func(b *bridge) {
			testkit.OK(b.run(virtualScript("testdata/bucket_v1.lua"), []string{"limit"}, args...).Err())
		}
	}
	lose := (*bridge).empty
	newcomer := func(b *bridge) { testkit.Must(join(b, off).Take(context.Background(), 1)) }
	set := func(b *bridge) { testkit.OK(join(b, off).SetRate(2 * stored)) }
	expire := func(b *bridge) { time.Sleep(time.Minute); b.empty() }
	snapshot := func(b *bridge) {
		b.outside(func() { testkit.OK(b.client.HSet(context.Background(), "limit", "rate", 9*stored, "rate_at", 1).Err()) })
	}
	type events []func(*bridge)
	for name, c := range map[string]struct {
		configured throttle.Rate
		events     events
		want       throttle.Rate
		losses     int64
	}{
		"lost":                             {off, events{lose}, stored, 1},
		"lost, with a configured rate":     {rate, events{lose}, stored, 1},
		"lost, and a new node comes first": {off, events{lose, newcomer}, stored, 1},
		"lost, and an old node comes first": {
			off, events{lose, released("lease", "old", 1, int64(off), 0, 0)}, stored, 1,
		},
		"restored from a snapshot before it was set": {off, events{snapshot}, stored, 0},
		"lost, and set anew by the first release":    {off, events{lose, released("set", "rate", 2*stored)}, 2 * stored, 1},
		"lost, and set anew":                         {off, events{lose, set}, 2 * stored, 1},
		"lost, and reset":                            {off, events{lose, reset}, off, 1},
		"reset":                                      {off, events{reset}, off, 0},
		"reset by the first release":                 {off, events{released("set", "rate", "")}, off, 0},
		"reset, and expired":                         {off, events{reset, expire}, off, 0},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(t *testing.T, b *bridge) {
				var losses atomic.Int64
				lim := testkit.Must(cluster.New(b, "limit", c.configured, cluster.WithReport(func(s cluster.Status) {
					if s.Lost {
						losses.Add(1)
					}
				})))
				use := func() {
					testkit.Must(lim.Take(t.Context(), 1))
					time.Sleep(time.Second)
				}
				testkit.OK(join(b, off).SetRate(stored))
				use()
				for _, event := range c.events {
					event(b)
				}
				use()
				if lim.Rate() != c.want || losses.Load() != c.losses {
					t.Errorf("the rate is %v after %d losses, want %v after %d", lim.Rate(), losses.Load(), c.want, c.losses)
				}
			})
		})
	}
}

func TestBusyNodesKeepALostRateUntilItIsReset(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		operator := join(b, throttle.Unlimited)
		testkit.OK(operator.SetRate(rate))
		// The writers rest, so that time passes also if they are not limited.
		all := []*member{join(b, throttle.Unlimited), join(b, throttle.Unlimited)}
		for _, m := range all {
			m.write(t.Context(), throttle.MiB, ms)
		}
		time.Sleep(time.Second)
		b.empty()
		_, total := rates(2*time.Second, all...)
		testkit.Near(t, "the total", total, rate, 0.1)
		var ttl time.Duration
		b.outside(func() { ttl = b.client.TTL(context.Background(), "limit").Val() })
		if s := testkit.Must(operator.Inspect(t.Context())); s.Rate != rate || !s.Overridden || ttl != -1 {
			t.Errorf("Redis has %+v, with a time to live of %v", s, ttl)
		}
		testkit.OK(operator.ResetRate())
		if time.Sleep(100 * ms); all[0].Rate() != throttle.Unlimited {
			t.Errorf("the rate is %v after a reset", all[0].Rate())
		}
	})
}

func TestALostPauseIsRestoredUntilItIsResumed(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		testkit.OK(join(b, rate).Pause())
		m := busy(t.Context(), b, 1, rate)[0]
		time.Sleep(time.Second)
		b.empty()
		testkit.OK(join(b, rate).SetRate(rate / 2)) // which says nothing of the pause
		time.Sleep(time.Second)
		if s := m.status.Load(); !s.Lost || !s.Paused || m.bytes.Load() > 0 || !testkit.Must(join(b, rate).Inspect(t.Context())).Paused {
			t.Errorf("status %+v, after %d bytes", s, m.bytes.Load())
		}
		b.empty()
		testkit.OK(join(b, rate).Resume())
		time.Sleep(time.Second)
		eachGets(t, rate/2, time.Second, m)
	})
}

func TestAnIdleNodeKeepsWhatItHasInspected(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		testkit.OK(join(b, rate).SetRate(100_000))
		path := b.over(0)
		m := join(path, rate)
		testkit.Must(m.Inspect(t.Context()))
		b.empty()
		testkit.Must(m.Inspect(t.Context()))
		testkit.Near(t, "the stored rate", testkit.Must(join(b, rate).Inspect(t.Context())).Rate, 100_000, 0)

		path.cut.Store(true)
		m.write(t.Context(), 1000, 0)
		time.Sleep(5 * time.Second)
		eachGets(t, 100_000, time.Second, m)
	})
}

func TestANodeWithoutARateKeepsTheLastOne(t *testing.T) {
	const low = throttle.MB
	t.Parallel()
	virtual(t, func(t *testing.T, b *bridge) {
		ctx, stop := context.WithCancel(t.Context())
		leader := busy(ctx, b, 1, low)[0]
		time.Sleep(100 * ms)
		follower := join(b, throttle.Unlimited).write(t.Context(), 100_000, 10*ms)
		after := func(what string, err error, want throttle.Rate) {
			t.Helper()
			testkit.OK(err)
			time.Sleep(time.Second)
			if _, moved := rates(time.Second, follower); follower.Rate() != want || moved > 1.1*float64(want) {
				t.Errorf("after %s, it moves %v at %v, want %v", what, moved, follower.Rate(), want)
			}
		}
		stop()
		after("the leader's end", nil, low)
		b.empty()
		after("a loss", nil, low)
		after("an idle node's off", leader.SetConfiguredRate(throttle.Unlimited), throttle.Unlimited)
		after("an idle node's rate", leader.SetConfiguredRate(2*low), 2*low)
		other := join(b, throttle.Unlimited)
		after("another's rate", other.SetConfiguredRate(low), low)
		_, err := leader.Inspect(t.Context())
		after("a higher rate that is not new", err, low)
		b.outside(func() {
			testkit.Within(t, "time to live", b.client.TTL(context.Background(), "limit").Val(), 24*time.Hour, 1000*time.Hour)
		})
		after("a reset", join(b, throttle.Unlimited).ResetRate(), throttle.Unlimited)
	})
}

func TestInspectShowsThatConfiguredRatesDiffer(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		all := busy(t.Context(), b, 2, rate)
		after := func(err error, want throttle.Rate) {
			t.Helper()
			testkit.OK(err)
			time.Sleep(100 * ms)
			if s := testkit.Must(all[0].Inspect(t.Context())); s.HighestConfigured != want {
				t.Errorf("got %+v, want the highest to be %v", s, want)
			}
		}
		after(nil, 0)
		after(all[0].SetConfiguredRate(9*throttle.MB), rate)
		after(all[1].SetConfiguredRate(throttle.Unlimited), 0) // that node only follows the others
		after(all[1].SetConfiguredRate(rate), rate)
		after(all[0].SetRate(throttle.MB), 0)
	})
}
