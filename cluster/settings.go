package cluster

import (
	"context"
	"fmt"
	"strconv"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

// A Snapshot is what Redis holds for a key at one moment.
type Snapshot struct {
	// Rate is that of all nodes together. It is zero if the key has none and no node is in use.
	Rate throttle.Rate
	// Overridden is set if Rate comes from [Limiter.SetRate], and not from the configured rates of the nodes.
	Overridden bool
	Paused     bool
	Nodes      int // the number of nodes in use
	// HighestConfigured is the highest configured rate of those nodes, not counting [throttle.Unlimited]. It is zero if
	// that equals Rate, or if Overridden is set.
	HighestConfigured throttle.Rate
}

// Inspect reads the key from Redis, and does not count as a use of this node. It changes nothing, except that it renews
// what an idle node has to: the settings that Redis has lost, and the rate from [Limiter.SetConfiguredRate]. It waits for
// Redis until ctx ends, and for five seconds at most.
func (l *Limiter) Inspect(ctx context.Context) (Snapshot, error) {
	if l.queue() == nil {
		return Snapshot{Rate: throttle.Unlimited}, nil
	}
	var offer throttle.Rate
	r, err := l.call(ctx, func(n *node) []any {
		if !n.offers {
			return []any{"get", "", false, n.recall()}
		}
		offer = n.configured
		return []any{"get", int64(offer), offer != n.offered, n.recall()}
	}, func(n *node, r reply) {
		if n.offered = offer; !n.renewing {
			n.learn(r)
		}
	})
	s := Snapshot{Rate: public(r.rate), Overridden: r.overridden, Paused: r.paused, Nodes: r.nodes}
	if !r.overridden && r.highest > r.rate {
		s.HighestConfigured = r.highest
	}
	return s, err
}

// SetRate stores a rate for all nodes, which they follow within a second. It overrides their configured rates, also
// after they restart, until [Limiter.ResetRate]. It returns an error if Redis is away or has not answered in five
// seconds. A server that was only slow may still store the rate afterwards.
func (l *Limiter) SetRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	return l.set("rate", strconv.FormatInt(int64(rate), 10))
}

// ResetRate removes what SetRate stored, and the rate that was left by nodes which have gone. All nodes then go back to
// the configured rate.
func (l *Limiter) ResetRate() error { return l.set("rate", "") }

// Pause holds the callers of all nodes, within a second, until any node calls Resume. It is stored as a rate is.
func (l *Limiter) Pause() error { return l.set("paused", "1") }

// Resume ends a pause on all nodes.
func (l *Limiter) Resume() error { return l.set("paused", "") }

// set stores a field in Redis. If that succeeds, it applies the change to this node without waiting for its next request.
func (l *Limiter) set(field, value string) error {
	if l.queue() == nil {
		return fmt.Errorf("cluster: %w", queue.ErrNotMade)
	}
	_, err := l.call(context.Background(), func(n *node) []any { return []any{"set", field, value, n.recall()} }, (*node).learn)
	return err
}

// call runs the script with the arguments that prepare returns, and gives its reply to apply.
func (l *Limiter) call(ctx context.Context, prepare func(*node) []any, apply func(*node, reply)) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := l.alone.Lock(ctx); err != nil {
		return reply{}, explain(l.store.key, fmt.Errorf("%w: %w", errNoAnswer, err))
	}
	defer l.alone.Unlock()
	var args []any
	l.update(func(n *node, _ int) { args = prepare(n) })
	r, err := l.store.parse(l.store.callAlone(ctx, args...))
	if err == nil {
		l.update(func(n *node, _ int) { apply(n, r) })
	}
	return r, err
}

// SetConfiguredRate replaces the rate that this node was made with, as a restart with a new configuration would.
// Here [throttle.Unlimited] asks for no limit, also for the nodes that only follow. It does not wait for Redis.
func (l *Limiter) SetConfiguredRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	if l.queue() == nil {
		return fmt.Errorf("cluster: %w", queue.ErrNotMade)
	}
	l.update(func(n *node, _ int) { n.configured, n.offers = min(rate, off), true })
	l.q.Notify(facts.Reconfigured)
	go func() { _, _ = l.Inspect(context.Background()) }() // an idle node makes no other call
	return nil
}
