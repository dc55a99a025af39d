package throttle

import (
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/probe"
)

// Chain returns a Limiter that grants only what all of its links grant. Nil links are left out.
//
// Put the limit of one client first and the total last. A caller holds the grants of earlier links while it waits for
// later ones, and in that order it keeps nobody else from the total. Each link lets callers hold about 50 ms of its
// rate in this way, over all the chains that it is in, and a pause of any link stops them.
func Chain(narrowestFirst ...Limiter) Limiter {
	var rest Limiter
	for _, lim := range slices.Backward(narrowestFirst) {
		switch {
		case lim == nil:
		case rest == nil:
			rest = lim
		default:
			rest = newChain(facts.Of(lim), facts.Of(rest))
		}
	}
	return orUnlimited(rest)
}

// A chain has two links, of which either may be a chain.
type chain struct {
	first, rest facts.Link
	path        *facts.Path
}

func newChain(first, rest facts.Link) *chain {
	return &chain{first, rest, first.Path().And(rest.Path())}
}

func (c *chain) Take(ctx context.Context, n int) (int, error) {
	n = max(n, 0)
	if n == 0 && probe.Asked(ctx) {
		if _, err := c.first.Take(probe.Repeat(ctx), 0); err != nil {
			return 0, err
		}
		return c.rest.Take(probe.Repeat(ctx), 0)
	}
	for {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		granted, err := facts.Take(ctx, c.first.Limiter, n)
		if err != nil || c.rest.Path().Take(granted) {
			return granted, err
		}
		granted, stands, err := c.takeRest(ctx, granted)
		if stands || err != nil {
			return granted, err
		}
	}
}

// takeRest asks the second link for up to n bytes, which the first has granted. Unless that grant still stands after
// the wait, it leaves nothing taken from either.
//
// Suppose that a client has 1,000 connections and a bucket of its own, and that they wait for a busy total. If each
// kept its grant of the bucket, they could all send together once the total is free, or after the client was paused.
func (c *chain) takeRest(ctx context.Context, n int) (granted int, stands bool, err error) {
	before := c.first.State()
	var start time.Time
	if before.Opaque {
		start = clock.Now()
	}
	kept := 0
	if c.first.Hold(n) {
		kept = n
		defer c.first.Release(n)
	}
	c.first.Refund(n - kept)
	granted, err = facts.Take(ctx, c.rest.Limiter, n)
	if err == nil {
		stands, err = c.firstAllows(ctx, before, start)
	}
	switch {
	case stands && kept == n:
		c.first.Refund(n - granted)
	case stands && c.first.Reclaim(granted):
	default:
		c.first.Refund(kept)
		c.rest.Refund(granted)
		return 0, false, err
	}
	return granted, true, nil
}

// firstAllows reports whether the first link has neither been paused nor had its rate cut since its state was before.
func (c *chain) firstAllows(ctx context.Context, before facts.State, start time.Time) (bool, error) {
	now := c.first.State()
	if now.Paused || now.Limit < before.Limit/2 {
		return false, nil
	}
	if !now.Opaque || !now.WaitedSince(before, start) {
		return true, nil
	}
	// A limiter from outside shows a pause only by making a Take wait.
	asked := clock.Now()
	_, err := facts.Take(ctx, c.first.Limiter, 0)
	return err == nil && clock.Since(asked) < facts.HoldTime, err
}

func (c *chain) Charge(n int) {
	c.first.Charge(n)
	c.rest.Charge(n)
}

func (c *chain) Refund(n int) {
	c.first.Refund(n)
	c.rest.Refund(n)
}

func (c *chain) Chunk() int         { return min(c.first.Chunk(), c.rest.Chunk(), callsize.MaxChunk) }
func (c *chain) State() facts.State { return c.first.State().And(c.rest.State()) }
func (c *chain) Path() *facts.Path  { return c.path }

func (c *chain) Hold(n int) bool {
	if !c.first.Hold(n) {
		return false
	}
	if !c.rest.Hold(n) {
		c.first.Release(n)
		return false
	}
	return true
}

func (c *chain) Release(n int) {
	c.first.Release(n)
	c.rest.Release(n)
}

func (c *chain) Reclaim(n int) bool {
	if !c.first.Reclaim(n) {
		return false
	}
	if !c.rest.Reclaim(n) {
		c.first.Refund(n)
		return false
	}
	return true
}
