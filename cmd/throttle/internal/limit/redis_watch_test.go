package limit

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A fixedServer gives one reply to every call, and counts the calls.
type fixedServer struct {
	redis.Scripter
	reply string
	calls atomic.Int64
}

func (s *fixedServer) EvalSha(context.Context, string, []string, ...any) *redis.Cmd {
	s.calls.Add(1)
	return redis.NewCmdResult(s.reply, nil)
}

func TestAnIdleNodeCallsOnlyUnderAStoredRate(t *testing.T) {
	const stored, configured = "10 1000 1 1 1 0 1", "10 1000 1 1 0 0 1"
	for _, reply := range []string{stored, configured} {
		testkit.Virtual(t, reply, func(t *testing.T) {
			server, watch, ticks := &fixedServer{reply: reply}, &redisWatch{sharedWatch: new(sharedWatch)}, make(chan time.Time)
			lim := testkit.Must(cluster.New(server, "k", throttle.Unlimited, cluster.WithReport(watch.report)))
			go watch.run(ticks, lim)
			callsIn := func(d time.Duration) int64 {
				before := server.calls.Load()
				for range d / inspectEvery {
					ticks <- <-time.After(inspectEvery)
				}
				return server.calls.Load() - before
			}
			testkit.Must(lim.Take(t.Context(), 1))
			callsIn(2 * time.Second)
			for range 3 {
				if calls := callsIn(45 * time.Second); (calls > 0) != (reply == stored) || calls > 30 {
					t.Errorf("%d calls in 45 s", calls)
				}
			}
			close(ticks)
			time.Sleep(time.Second)
		})
	}
}

func TestRatesThatDifferOnlyForAMomentGetNoWarning(t *testing.T) {
	for sightings, want := range []int{0, 0, 1, 1} {
		testkit.Virtual(t, strconv.Itoa(sightings), func(t *testing.T) {
			server := &fixedServer{reply: "10 1000 1 2 0 0 1 highest=2000"}
			watch, ticks := &redisWatch{sharedWatch: new(sharedWatch)}, make(chan time.Time)
			lim := testkit.Must(cluster.New(server, "k", 1000))
			go watch.run(ticks, lim)
			for range sightings {
				testkit.Must(lim.Take(t.Context(), 1))
				ticks <- time.Now()
				time.Sleep(inspectEvery)
			}
			close(ticks)
			time.Sleep(time.Second)
			warnings := 0
			for range watch.said.Range {
				warnings++
			}
			testkit.Near(t, "warnings", warnings, want, 0)
		})
	}
}
