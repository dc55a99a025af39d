package throttle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// Chain returns a Limiter that grants only what all of its links grant. Nil links are left out.
//
// Put the limit of one client first and the total after it. A quota, which sets no rate, comes last. A caller holds the
// grants of earlier links while it waits for later ones, and in that order it keeps nobody else from the total. Each
// link lets callers hold about 50 ms of its rate in this way, over all the chains that it is in, and a pause of any
// link stops them. A limiter from outside this module gets a grant refunded once it has been held for 50 ms.
func Chain(narrowestFirst ...Limiter) Limiter {
	var rest Limiter
	for _, lim := range slices.Backward(narrowestFirst) {
		switch {
		case lim == nil:
		case rest == nil:
			rest = lim
		default:
			c := &chain{first: facts.Of(lim), rest: facts.Of(rest)}
			c.repeats = overlap(c.first, c.rest)
			c.path, rest = c.first.FastPath().And(c.rest.FastPath()), c
		}
	}
	return orUnlimited(rest)
}

// A chain has two links, of which either may be a chain.
type chain struct {
	first, rest facts.Known
	path        *facts.FastPath
	repeats     bool // a limiter is in both links
}

func overlap(a, b facts.Known) bool {
	return !a.Walk(func(inA facts.Member) bool {
		return b.Walk(func(inB facts.Member) bool { return inA != inB })
	})
}

func (c *chain) Take(ctx context.Context, n int) (int, error) {
	n = max(n, 0)
	for {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		granted, err := facts.Take(c.firstContext(ctx, n), c.first.Limiter, n)
		if err != nil {
			return granted, err
		}
		granted, valid, err := c.takeRest(ctx, granted)
		if valid || err != nil {
			return granted, err
		}
	}
}

// firstContext returns the context in which to ask the first link for n bytes.
//
// At a low rate the least size of a call is more than a link saves up. If the caller waited for all of it at one link and
// then at the other, the waits would add up, and it would get half of the rate. So the first link goes into debt for it, and
// earns that back during the wait for the second.
func (c *chain) firstContext(ctx context.Context, n int) context.Context {
	const savedChunks = 3
	saved := savedChunks * int64(c.first.Chunk())
	if int64(n) <= saved {
		return ctx
	}
	least := min(int64(n), int64(interrupt.CallerOf(ctx).Least))
	if least <= saved || least <= savedChunks*callsize.Chunk(c.rest.State().CallerRate, least) {
		return ctx
	}
	return interrupt.PayingLater(ctx)
}

// takeRest asks the second link for up to n bytes, which the first has granted. If the result is not valid, both links
// have been refunded, and unless there is an error the caller starts again.
func (c *chain) takeRest(ctx context.Context, n int) (granted int, valid bool, err error) {
	first := c.hold(c.first, n)
	defer first.release()
	if first.needsTimeLimit() {
		return c.takeRestAfterOutside(ctx, first)
	}
	granted, err = facts.Take(ctx, c.rest.Limiter, n)
	return first.settle(c.rest, granted, err)
}

// takeRestAfterOutside is takeRest where the first link is a limiter from outside this module. That cannot count how
// much its callers hold, so it gets its grant back if the second link takes longer than facts.HoldTime.
func (c *chain) takeRestAfterOutside(ctx context.Context, first heldGrant) (granted int, valid bool, err error) {
	n := first.n
	refund := clock.AfterFunc(facts.HoldTime, func() { c.first.Refund(n) })
	granted, err = facts.Take(ctx, c.rest.Limiter, n)
	switch {
	case refund.Stop():
		return first.settle(c.rest, granted, err)
	case err != nil:
		return 0, false, err
	}
	return c.retakeFirst(ctx, granted)
}

// retakeFirst asks the first link for up to n bytes, which the second has granted. Starting again instead would never
// end if each wait for the second link is longer than facts.HoldTime.
func (c *chain) retakeFirst(ctx context.Context, n int) (granted int, valid bool, err error) {
	rest := c.hold(c.rest, n)
	defer rest.release()
	granted, err = facts.Take(ctx, c.first.Limiter, n)
	return rest.settle(c.first, granted, err)
}

func (c *chain) Charge(n int) {
	c.first.Charge(n)
	c.rest.Charge(n)
}

func (c *chain) Refund(n int) {
	c.first.Refund(n)
	c.rest.Refund(n)
}

func (c *chain) Chunk() int                { return min(c.first.Chunk(), c.rest.Chunk()) }
func (c *chain) State() facts.State        { return c.first.State().And(c.rest.State()) }
func (c *chain) FastPath() *facts.FastPath { return c.path }

func (c *chain) Walk(visit func(facts.Member) bool) bool {
	return c.first.Walk(visit) && c.rest.Walk(visit)
}

// Memory prefers the later link, since a total outlives the limit of one transfer.
func (c *chain) Memory() *callsize.Memory { return cmp.Or(c.rest.Memory(), c.first.Memory()) }

func (c *chain) RestoreOverflow(d time.Duration) {
	c.first.RestoreOverflow(d)
	c.rest.RestoreOverflow(d)
}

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
