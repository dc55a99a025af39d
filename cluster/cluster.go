package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/queue"
)

const maxKeyLen = 1024

// own keeps the embedded field unexported.
type own = facts.Own

// A Limiter is one node of a shared limit, made by [New]. Give all the streams of a process the same one. It is safe
// for concurrent use and needs no closing: its goroutine ends half a second after its last use, or when a longer lease
// is over. A nil or zero Limiter limits nothing, and any change to it is an error.
type Limiter struct {
	own
	store    store
	q        *queue.Queue
	node     node                    // guarded by q
	renewer  atomic.Pointer[renewer] // the one that was started last
	alone    interrupt.Mutex         // keeps the calls that are not requests in order
	failure  atomic.Pointer[error]   // the latest refusal
	reported reportedStatus          // only the renewer uses it
}

// New returns a node of the limit that is kept under key. The client may be a redis.Client, with or without Sentinel,
// or a redis.ClusterClient; it is not called until the limiter is used. Nodes that have the same client share their
// round trips, and together make at most 2,000 calls a second.
//
// The rate is this node's configuration for all nodes together. Where the nodes in use differ, the lowest applies, and
// a rate given to [Limiter.SetRate] overrides them all. A node with [throttle.Unlimited] follows the others, and keeps
// their last rate when they have gone.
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
	l.alone.Init()
	l.node.pace = int64(l.node.syncLease())
	l.q = queue.New(&l.node.lease, throttle.Rate(l.node.pace))
	l.own = facts.OwnedBy(l, l.q)
	return l, nil
}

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
