package throttle

import (
	"context"
	"slices"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/probe"
)

// Chain returns a Limiter that grants only what all of its links grant. Nil links are left out.
//
// Put the limit of one client first and the total last. A caller holds the grants of earlier links while it waits for
// later ones, and in that order it keeps nobody else from the total. Each link lets callers hold about 50 ms of its
// rate in this way, over all the chains that it is in, and a pause of any link stops them. A limiter from outside this
// module gets a grant refunded once it has been held for 50 ms.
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
		granted, valid, err := c.takeRest(ctx, granted)
		if valid || err != nil {
			return granted, err
		}
	}
}

// takeRest asks the second link for up to n bytes, which the first has granted. If the result is not valid, both links
// have been refunded, and unless there is an error the caller starts again.
func (c *chain) takeRest(ctx context.Context, n int) (granted int, valid bool, err error) {
	first := holdGrant(c.first, n)
	defer first.release()
	expiry := first.expireIfOpaque()
	granted, err = facts.Take(ctx, c.rest.Limiter, n)
	if expiry != nil && !expiry.Stop() {
		if err != nil {
			return 0, false, err
		}
		// The first link has its grant back. Ask it again, this time with the grant of the second in hand.
		rest := holdGrant(c.rest, granted)
		defer rest.release()
		granted, err = facts.Take(ctx, c.first.Limiter, granted)
		return rest.settle(ctx, c.first, granted, err)
	}
	return first.settle(ctx, c.rest, granted, err)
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
