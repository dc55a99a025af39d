package limit

import (
	"context"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/facts"
)

// A sharedLimiter is a *cluster.Limiter or a *local.Limiter.
type sharedLimiter interface {
	throttle.Limiter
	Stats() throttle.Stats
	Rate() throttle.Rate
	SetConfiguredRate(throttle.Rate) error
	SetRate(throttle.Rate) error
	ResetRate() error
	Pause() error
	Resume() error
}

// A node adapts a shared limiter to this process's own -L or rate file. Its SetRate sets only the configured rate, and
// its Pause holds only this process, so that starting a process never undoes what an operator has set for all.
type node struct {
	facts.Link
	shared sharedLimiter
	gate   *bucket.Limiter
	name   string // the key or the path
	leave  func(context.Context) error
}

func newNode(shared sharedLimiter, name string, leave func(context.Context) error) node {
	gate := bucket.MustNew(throttle.Unlimited)
	return node{facts.Of(throttle.Chain(gate, shared)), shared, gate, name, leave}
}

func (n node) SetRate(rate throttle.Rate) error { return n.shared.SetConfiguredRate(rate) }
func (n node) Pause()                           { n.gate.Pause() }
func (n node) Resume()                          { n.gate.Resume() }

func (n node) Stats() throttle.Stats {
	stats := n.shared.Stats()
	stats.Waiting += n.gate.Stats().Waiting
	return stats
}

// leaveTimeout is how long the end of the program may wait for Redis.
const leaveTimeout = 2 * time.Second

// Leave gives back what the limiters hold of a shared limit or of a quota. They must not be used afterwards.
func Leave(limiters ...Limiter) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	for _, lim := range limiters {
		rate, v := unmeter(lim)
		if v != nil {
			v.report() // a short job may end between two reports
			_ = v.Close()
		}
		if n, ok := rate.(node); ok {
			_ = n.leave(ctx) // if that fails, its share expires
		}
	}
}
