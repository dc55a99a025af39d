package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

const maxKeyLen = 1024

// A Limiter is one node of a shared limit, made by [New]. Give all the streams of a process the same one. It is safe
// for concurrent use and needs no closing: its goroutine ends half a second after its last use, or when a longer lease
// is over. A nil or zero Limiter limits nothing, and any change to it is an error.
type Limiter struct {
	store    store
	q        *queue.Queue
	node     node                    // guarded by q
	renewer  atomic.Pointer[renewer] // the one that was started last
	failure  atomic.Pointer[error]   // the latest refusal
	reported reportedStatus          // only the renewer uses it
}

// New returns a node of the limit that is kept under key. The client may be a redis.Client, with or without Sentinel,
// or a redis.ClusterClient; it is not called until the limiter is used. Nodes that have the same client share their
// round trips, and together make at most 2,000 calls a second.
//
// The rate is this node's configuration for all nodes together. Where the nodes in use differ, the lowest applies, and
// a rate given to [Limiter.SetRate] overrides them all.
func New(client redis.Scripter, key string, rate throttle.Rate, opts ...Option) (*Limiter, error) {
	var s settings
	err := queue.CheckRate(rate)
	for _, opt := range opts {
		if err == nil {
			err = opt(&s)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cluster: %w", err)
	case client == nil || client == redis.Scripter((*redis.Client)(nil)):
		return nil, errors.New("cluster: the client is nil; make one with redis.NewClient")
	case key == "" || len(key) > maxKeyLen:
		return nil, fmt.Errorf("cluster: the key has %d bytes; give a name of 1 to %d", len(key), maxKeyLen)
	}
	l := &Limiter{store: store{client, key, rand.Text()[:12]}, node: node{settings: s, configured: rate}}
	l.node.lease = lease{scale: 1, metered: true, start: l.startRenewer, recheck: func() { l.renewer.Load().wake() }}
	l.node.pace = int64(l.node.syncLease())
	l.q = queue.New(&l.node.lease, throttle.Rate(l.node.pace))
	return l, nil
}

func init() { facts.Register(func(l *Limiter) facts.Source { return l.queue().Source() }) }

func (l *Limiter) queue() *queue.Queue {
	if l == nil {
		return nil
	}
	return l.q
}

// Take implements [throttle.Limiter]. It fails if Redis refuses for a permanent reason, such as a wrong
// password, a key of another type or a closed client. With n <= 0 it goes by what the node already knows.
func (l *Limiter) Take(ctx context.Context, n int) (int, error) {
	granted, err := l.queue().Take(ctx, n)
	if n > 0 && granted == 0 && err == nil {
		return 0, *l.failure.Load() // the lease grants nothing only while the node is refused
	}
	return granted, err
}

// Charge implements [throttle.Limiter]. The node pays out of its own share.
func (l *Limiter) Charge(n int) { l.queue().Charge(n) }

// Refund implements [throttle.Limiter].
func (l *Limiter) Refund(n int) { l.queue().Refund(n) }

// Chunk implements [throttle.Limiter].
func (l *Limiter) Chunk() int { return l.queue().Chunk() }

// Stats returns the counters of this node alone.
func (l *Limiter) Stats() throttle.Stats { return l.queue().Stats() }

// Rate returns the rate of all nodes together, as this node last heard it.
func (l *Limiter) Rate() throttle.Rate {
	if l.queue() == nil {
		return throttle.Unlimited
	}
	return l.status().Rate
}

// A Snapshot is what Redis holds for a key at one moment.
type Snapshot struct {
	// Rate is that of all nodes together. It is zero if none is stored and no node is in use.
	Rate throttle.Rate
	// Overridden is set if Rate comes from [Limiter.SetRate], and not from the configured rates of the nodes.
	Overridden bool
	Paused     bool
	Nodes      int // the number of nodes in use
	// HighestConfigured is the highest configured rate of those nodes, not counting [throttle.Unlimited]. It is zero if
	// that equals Rate, or if Overridden is set.
	HighestConfigured throttle.Rate
}

// Inspect reads the key from Redis. It changes nothing, and does not count as a use of this node. It waits for
// Redis until ctx ends, and for five seconds at most.
func (l *Limiter) Inspect(ctx context.Context) (Snapshot, error) {
	if l.queue() == nil {
		return Snapshot{Rate: throttle.Unlimited}, nil
	}
	r, err := l.store.get(ctx)
	s := Snapshot{Rate: r.rate, Overridden: r.overridden, Paused: r.paused, Nodes: r.nodes}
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
	return l.set("rate", strconv.FormatInt(int64(rate), 10), func(n *node) { n.reply.rate, n.reply.overridden = rate, true })
}

// ResetRate removes what SetRate stored, so that all nodes go back to the configured rate.
func (l *Limiter) ResetRate() error {
	return l.set("rate", "", func(n *node) { n.reply.rate, n.reply.overridden = n.configured, false })
}

// Pause holds the callers of all nodes, within a second, until any node calls Resume. It is stored as a rate is.
func (l *Limiter) Pause() error { return l.set("paused", "1", func(n *node) { n.reply.paused = true }) }

// Resume ends a pause on all nodes.
func (l *Limiter) Resume() error {
	return l.set("paused", "", func(n *node) { n.reply.paused = false })
}

// set stores a field in Redis. If that succeeds, it applies the change to this node without waiting for its next call.
func (l *Limiter) set(field, value string, apply func(*node)) error {
	if l.queue() == nil {
		return fmt.Errorf("cluster: %w", queue.ErrNotMade)
	}
	err := l.store.set(field, value)
	if err == nil {
		l.update(func(n *node, _ int) { apply(n) })
	}
	return err
}

// SetConfiguredRate replaces the rate that this node was made with, as a restart with a new configuration would.
func (l *Limiter) SetConfiguredRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	if l.queue() == nil {
		return fmt.Errorf("cluster: %w", queue.ErrNotMade)
	}
	l.update(func(n *node, _ int) { n.configured = rate })
	return nil
}
