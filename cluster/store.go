package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
)

// callTimeout bounds one call: that of a renewer only as far as the client honours contexts. Streams never wait that
// long for it.
const callTimeout = 5 * time.Second

// A store is the bucket in Redis, as one node calls it.
type store struct {
	client    redis.Scripter
	key, node string
}

// unlimitedDemand is the demand of a node that takes all that it can get.
const unlimitedDemand = -1

// A request holds the arguments of one call. bucket.lua describes its fields.
type request struct {
	leave      bool
	serial     int64
	configured throttle.Rate
	demand     int64 // bytes a second
	want, held int64
	ahead      time.Duration
	using      float64
	known      string
}

// A reply holds the results of one call.
type reply struct {
	grant              int64
	rate               throttle.Rate
	part               float64 // the part of the rate that a busy node gets in the steady state
	pace               float64 // the part of the rate that this node may use now
	nodes              int
	overridden, paused bool // overridden: the rate is not a configured one

	epoch   string        // changes when the key is made anew; empty if unknown
	known   string        // the settings, from which the script restores them if they are lost
	highest throttle.Rate // the highest configured rate; a lease does not report it
}

// lease makes a call through b, and calls overdue if the reply takes longer than limit.
func (s store) lease(b *batcher, r request, limit time.Duration, overdue func()) (reply, error) {
	operation := "lease"
	if r.leave {
		operation = "leave"
	}
	sizes := fmt.Sprint(r.want, r.held, r.ahead.Microseconds(), r.using, " ", r.known)
	c := b.submit(s.key, operation, s.node, r.serial, int64(r.configured), r.demand, sizes)
	return s.parse(b.await(c, limit, overdue))
}

// callAlone makes a call outside any batch. It returns when ctx ends, although by default the client does not: that
// waits for its own read timeout, and the call goes on until then.
func (s store) callAlone(ctx context.Context, args ...any) (string, error) {
	done := make(chan *redis.Cmd, 1)
	go func() { done <- runScript(ctx, s.client, s.key, args) }()
	select {
	case result := <-done:
		return result.Text()
	case <-ctx.Done():
		return "", fmt.Errorf("%w: %w", errNoAnswer, ctx.Err())
	}
}

func (s store) parse(text string, err error) (reply, error) {
	var r reply
	if err != nil {
		return r, explain(s.key, err)
	}
	_, err = fmt.Sscan(text, &r.grant, (*int64)(&r.rate), &r.part, &r.nodes, &r.overridden, &r.paused, &r.pace)
	if err != nil {
		return r, refusal{fmt.Errorf("cluster: key %q holds a damaged limit: %w", s.key, err)}
	}
	for word := range strings.FieldsSeq(text) {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "OOM":
			err = explain(s.key, errOutOfMemory)
		case "epoch":
			r.epoch = value
		case "known":
			r.known = value
		case "highest":
			_, err = fmt.Sscan(value, (*int64)(&r.highest))
		}
	}
	return r, err
}
