//go:build unix

package cluster_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// releasedNode calls the first release's script as a busy node of that release does: every 25 ms, to top its lease up
// to 100 ms of its share, which it spends at that share.
func releasedNode(ctx context.Context, b *bridge) *member {
	m, id, script := new(member), rand.Text(), virtualScript("testdata/bucket_v1.lua")
	go func() {
		var held, grant int64
		total, part := float64(rate), 1.0
		for serial := 0; ctx.Err() == nil; serial++ {
			want := int64(total*part/10) - held
			held += min(0, want)
			reply := testkit.Must(b.run(script, []string{"limit"}, "lease", id, serial, rate, -1, want).Text())
			testkit.Must(fmt.Sscan(reply, &grant, &total, &part))
			spent := min(held+grant, int64(total*part/40))
			held += grant - spent
			m.bytes.Add(spent)
			time.Sleep(25 * ms)
		}
	}()
	return m
}

func TestAFleetIsUpgradedOneNodeAtATime(t *testing.T) {
	testkit.Simulation(t)
	t.Parallel()
	for _, roundTrip := range []time.Duration{0, 450 * ms} {
		virtual(t, func(t *testing.T, b *bridge) {
			all, stops := make([]*member, 3), make([]context.CancelFunc, 3)
			for i := range all {
				ctx, stop := context.WithCancel(t.Context())
				all[i], stops[i] = releasedNode(ctx, b), stop
				time.Sleep(7 * ms)
			}
			for i := range all {
				stops[i]()
				all[i] = busyAt(t.Context(), b, roundTrip)[0]
				staysBelow(t, 3, all...)
				eachGets(t, rate/3, 3*time.Second, all...)
			}
		})
	}
}

func TestEachReleaseFollowsWhatTheOtherHasSet(t *testing.T) {
	testkit.Simulation(t)
	virtual(t, func(t *testing.T, b *bridge) {
		testkit.OK(b.run(virtualScript("testdata/bucket_v1.lua"), []string{"limit"}, "set", "rate", rate/2).Err())
		all := append(busy(t.Context(), b, 1, rate), releasedNode(t.Context(), b))
		time.Sleep(time.Second)
		eachGets(t, rate/4, 2*time.Second, all...)
		testkit.OK(all[0].SetRate(rate / 5))
		time.Sleep(time.Second)
		eachGets(t, rate/10, 2*time.Second, all...)
	})
}
