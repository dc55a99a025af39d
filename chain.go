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
		granted, valid, err := c.takeOther(ctx, c.first, c.rest, granted, true)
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

// takeOther asks other for up to n bytes, which held has granted. If the result is not valid, both links have been refunded,
// and unless there is an error the caller starts again.
//
// Suppose that a client has 1,000 connections and a bucket of its own, and that they wait for a busy total. If each kept its
// grant of the bucket, they could all send together once the total is free, or after the client was paused. So only a few
// keep it. The others give it back, and reclaim it after their wait. A limiter from outside cannot count what its callers
// keep, so as the first link it gets each grant back after a time. As a later link it does not, since it may ignore
// refunds, and the caller would then pay twice.
func (c *chain) takeOther(ctx context.Context, held, other facts.Known, n int, heldIsFirst bool) (got int, valid bool, err error) {
	path, before := held.FastPath(), held.State()
	kept := c.repeats // otherwise the other link would be granted the very bytes that were given back, again and again
	if !kept && path.Hold(n) {
		kept = true
		defer path.Release(n)
	}
	var timeLimit *time.Timer
	if !kept {
		held.Refund(n)
	} else if heldIsFirst && path.Opaque && n > 0 {
		timeLimit = clock.AfterFunc(facts.HoldTime, func() { held.Refund(n) })
	}
	got, err = facts.Take(ctx, other.Limiter, n)
	if timeLimit != nil && !timeLimit.Stop() {
		if err != nil {
			return 0, false, err
		}
		return c.takeOther(ctx, other, held, got, false) // starting again would never end if each wait is this long
	}
	now := held.State()
	switch valid = err == nil && !now.Paused && now.Rate >= before.Rate/2; { // a pause or a deep cut voids the grant
	case valid && kept:
		held.Refund(n - got)
		return got, true, nil
	case valid && held.Reclaim(got):
		return got, true, nil
	case kept:
		held.Refund(n)
	}
	other.Refund(got)
	return 0, false, err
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
