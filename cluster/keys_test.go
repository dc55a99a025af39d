//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/testkit"
)

const userRate = 100 * throttle.KB

// A loneServer answers every call as the script does for a node that is alone. It counts the calls, and is much
// cheaper than a real one.
type loneServer struct {
	redis.Scripter
	calls atomic.Int64
}

func (s *loneServer) EvalSha(_ context.Context, _ string, _ []string, args ...any) *redis.Cmd {
	s.calls.Add(1)
	var want, held, ahead int64
	testkit.Must(fmt.Sscan(args[5].(string), &want, &held, &ahead))
	grant := max(0, min(want, (100_000+ahead)*userRate/1e6-held))
	return redis.NewCmdResult(fmt.Sprint(grant, " ", userRate, " 1 1 0 0 1"), nil)
}

func TestAClientKeepsBelowItsCeilingWithLongerLeases(t *testing.T) {
	testkit.Simulation(t)
	t.Parallel()
	testkit.Virtual(t, "1,000 busy keys", func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		server, all := new(loneServer), make([]*member, 1000)
		for i := range all {
			all[i] = join(server, userRate).write(t.Context(), throttle.MiB, 0)
		}
		for second := range 3 {
			before := server.calls.Load()
			_, total := rates(time.Second, all...)
			testkit.Within(t, "calls in a second", server.calls.Load()-before, 1000, 2000+256) // and one batch
			if second == 2 {
				testkit.Near(t, "the total", total, 1000*userRate, 0.02)
			}
		}
		allOnline(t, all...)
		testkit.Near(t, "a chunk, which is 40 ms of the rate", all[0].Chunk(), 4000, 0)
	})
}

// The other keys of each client are paused, so that they lengthen its leases and cost little.
func TestCrowdedClientsKeepTheTotalOfAKey(t *testing.T) {
	testkit.Simulation(t)
	t.Parallel()
	virtual(t, func(t *testing.T, b *bridge) {
		var all []*member
		for range 3 {
			client := crowdedClient{b}.with(t, 1000)
			all = append(all, busy(t.Context(), client, 1, rate)...)
			staysBelow(t, 1, all...)
		}
		staysBelow(t, 2, all...)
		eachGets(t, rate/3, 3*time.Second, all...)
		allOnline(t, all...)
	})
}

// A crowdedClient passes on the calls for the key "limit", and answers that all other keys are paused.
type crowdedClient struct{ *bridge }

func (c crowdedClient) with(t *testing.T, otherKeys int) *crowdedClient {
	for range otherKeys {
		other := testkit.Must(cluster.New(&c, "other", 1))
		go func() { _, _ = other.Take(t.Context(), 1) }()
	}
	return &c
}

func (c *crowdedClient) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	if keys[0] == "limit" {
		return c.bridge.EvalSha(ctx, sha, keys, args...)
	}
	return redis.NewCmdResult("0 1 1 1 0 1 1", nil)
}

func TestALightKeyCallsSeldomAndStillRespondsAtOnce(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		m := join(b, rate).write(t.Context(), 4000, 10*ms)
		time.Sleep(2 * time.Second)
		calls, waits := b.calls.Load(), m.Stats().Waits
		time.Sleep(10 * time.Second)
		testkit.Within(t, "calls in 10 s", b.calls.Load()-calls, 20, 26)
		testkit.Near(t, "waits", m.Stats().Waits-waits, 0, 0)
		took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), m, rate)) })
		testkit.Near(t, "time for a second of the rate", took, time.Second, 0.05)
	})
}

// roundTrips is a hook that counts the pipelines of a client, and the calls in them.
type roundTrips struct{ pipelines, calls atomic.Int64 }

func (*roundTrips) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*roundTrips) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (r *roundTrips) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		r.pipelines.Add(1)
		r.calls.Add(int64(len(cmds)))
		return next(ctx, cmds)
	}
}

func TestKeysShareTheRoundTripsOfTheirClient(t *testing.T) {
	testkit.Simulation(t)
	_, client := serve(t)
	var count roundTrips
	client.AddHook(&count)
	testkit.OK(client.Set(t.Context(), "user:0", "not a limit", 0).Err())
	var wg sync.WaitGroup
	for user := range 500 {
		wg.Go(func() {
			lim := testkit.Must(cluster.New(client, fmt.Sprint("user:", user), userRate, patient))
			_, err := throttle.NewWriter(io.Discard, lim).Write(zeros[:20_000])
			if failed := err != nil; failed != (user == 0) {
				t.Errorf("user %d: %v", user, err)
			}
		})
	}
	wg.Wait()
	testkit.Within(t, "calls in a pipeline", count.calls.Load()/count.pipelines.Load(), 4, 256)
}

func TestANodeNearItsShareKeepsAShortLease(t *testing.T) {
	virtual(t, func(t *testing.T, b *bridge) {
		join(b, rate).write(t.Context(), rate*8/1000, 10*ms)
		time.Sleep(time.Second)
		calls := b.calls.Load()
		time.Sleep(time.Second)
		testkit.Near(t, "calls in a second", b.calls.Load()-calls, 40, 0.05)
	})
}

// A slowServer is a loneServer with a round trip, which notes the moments at which calls are sent.
type slowServer struct {
	loneServer
	roundTrip atomic.Int64
	moments   sync.Map
}

func (s *slowServer) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	s.moments.Store(time.Now().UnixNano(), nil)
	time.Sleep(time.Duration(s.roundTrip.Load()))
	return s.loneServer.EvalSha(ctx, sha, keys, args...)
}

func TestAFarClientHasFewBatchesUnderWay(t *testing.T) {
	testkit.Simulation(t)
	testkit.Virtual(t, "400 ms", func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		server := new(slowServer)
		server.roundTrip.Store(int64(400 * ms))
		busy(t.Context(), server, 30, userRate)
		time.Sleep(2 * time.Second)
		server.moments.Clear()
		time.Sleep(4 * time.Second)
		batches := 0
		for range server.moments.Range {
			batches++
		}
		testkit.Within(t, "batches in ten round trips", batches, 1, 45)
	})
}

func TestKeysWithLongLeasesStayOnlineThroughAHiccup(t *testing.T) {
	testkit.Simulation(t)
	testkit.Virtual(t, "1,000 keys", func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		server, all := new(slowServer), make([]*member, 1000)
		for i := range all {
			all[i] = join(server, userRate).write(t.Context(), 1, 300*ms)
		}
		time.Sleep(10 * time.Second)
		server.roundTrip.Store(int64(400 * ms))
		time.Sleep(time.Second)
		allOnline(t, all...)
	})
}
