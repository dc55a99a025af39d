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
	epoch      string
	restore    throttle.Rate // the rate to store if the key no longer has that epoch, or zero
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
	highest throttle.Rate // the highest configured rate; only get reports it
}

// lease makes a call through b, and calls overdue if the reply takes longer than limit.
func (s store) lease(b *batcher, r request, limit time.Duration, overdue func()) (reply, error) {
	operation := "lease"
	if r.leave {
		operation = "leave"
	}
	sizes := fmt.Sprint(r.want, r.held, r.ahead.Microseconds(), r.using)
	if r.restore > 0 {
		sizes += fmt.Sprintf(" %s %d", r.epoch, int64(r.restore))
	}
	c := b.submit(s.key, operation, s.node, r.serial, int64(r.configured), r.demand, sizes)
	return s.parse(b.await(c, limit, overdue))
}

func (s store) get(ctx context.Context) (reply, error) { return s.parse(s.callAlone(ctx, "get")) }

func (s store) set(field, value string) error {
	if _, err := s.callAlone(context.Background(), "set", field, value); err != nil {
		return explain(s.key, err)
	}
	return nil
}

// callAlone makes a call outside any batch. It returns when ctx ends, although by default the client does not: that
// waits for its own read timeout, and the call goes on until then.
func (s store) callAlone(ctx context.Context, args ...any) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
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
	// The last word depends on the operation and its outcome.
	switch name, value, _ := strings.Cut(text[strings.LastIndexByte(text, ' ')+1:], "="); name {
	case "OOM":
		return r, explain(s.key, errOutOfMemory)
	case "epoch":
		r.epoch = value
	case "highest":
		_, err = fmt.Sscan(value, (*int64)(&r.highest))
	}
	return r, err
}
