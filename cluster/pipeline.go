package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/internal/clock"
)

// failoverCheck is how often a call that hangs makes a cluster client look for a new master.
const failoverCheck = 500 * time.Millisecond

var errFailedOver = errors.New("the key moved to a new master while the old one did not answer")

// A callGroup is some calls that make one round trip together.
type callGroup struct {
	calls []*call
	// run returns one result for each call.
	run func() []*redis.Cmd
}

// split divides a batch into round trips. Clients are recognised by exact type, because a user's type that embeds one
// may override EvalSha, and then has to see every call.
func split(client redis.Scripter, batch []*call, roundTrip time.Duration) (groups []callGroup) {
	switch c := client.(type) {
	case *redis.Client:
		return []callGroup{{batch, func() []*redis.Cmd { return runPipeline(c, batch) }}}
	case *redis.ClusterClient:
		return splitByMaster(c, batch, roundTrip)
	}
	for _, c := range batch {
		groups = append(groups, callGroup{[]*call{c}, func() []*redis.Cmd {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			defer cancel()
			return []*redis.Cmd{runScript(ctx, client, c.key, c.args)}
		}})
	}
	return groups
}

// splitByMaster makes a group for each master, so that one which hangs holds up only its own keys.
func splitByMaster(client *redis.ClusterClient, batch []*call, roundTrip time.Duration) (groups []callGroup) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	byMaster := map[*redis.Client][]*call{}
	for _, c := range batch {
		master, err := client.MasterForKey(ctx, c.key)
		if err != nil {
			return []callGroup{{batch, func() []*redis.Cmd { return failAll(batch, err) }}}
		}
		byMaster[master] = append(byMaster[master], c)
	}
	for master, calls := range byMaster {
		groups = append(groups, callGroup{calls, func() []*redis.Cmd { return runOnMaster(client, master, calls, roundTrip) }})
	}
	return groups
}

// runOnMaster is runPipeline, but gives up once the keys have another master. The client alone would notice
// a failover only when it next reloads its slots, which can take a minute.
func runOnMaster(client *redis.ClusterClient, master *redis.Client, calls []*call, roundTrip time.Duration) []*redis.Cmd {
	ctx := context.Background()
	pending, finish := context.WithCancel(ctx)
	var results []*redis.Cmd
	go func() {
		defer finish()
		results = runPipeline(client, calls)
	}()
	for clock.Sleep(pending, failoverCheck+2*roundTrip) == nil {
		client.ReloadState(ctx)
		if current, err := client.MasterForKey(ctx, calls[0].key); err == nil && current != master {
			return failAll(calls, errFailedOver)
		}
	}
	if results[0].Err() != nil {
		client.ReloadState(ctx)
	}
	return results
}

func failAll(calls []*call, err error) (results []*redis.Cmd) {
	for range calls {
		results = append(results, redis.NewCmdResult(nil, err))
	}
	return results
}

// runPipeline runs the calls by the script's digest, and then by its text those for which the server did not know it.
func runPipeline(client redis.Cmdable, calls []*call) []*redis.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	results := make([]*redis.Cmd, len(calls))
	for _, eval := range []func(context.Context, redis.Scripter, string, []any) *redis.Cmd{evalByDigest, evalByText} {
		pipe := client.Pipeline()
		for i, c := range calls {
			if results[i] == nil || isUncached(results[i]) {
				results[i] = eval(ctx, pipe, c.key, c.args)
			}
		}
		_, err := pipe.Exec(ctx)
		for _, result := range results {
			if result.Val() == nil && result.Err() == nil { // the client could not connect
				result.SetErr(err)
			}
		}
	}
	return results
}
