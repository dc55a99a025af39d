package chain

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
)

// A heldGrant is what one link of a chain has granted to a caller that now waits for the other.
//
// Suppose that a client has 1,000 connections and a bucket of its own, and that they wait for a busy total. If each
// kept its grant of the bucket, they could all send together once the total is free, or after the client was paused.
// So only a few keep it. The others give it back, and take it again after their wait.
type heldGrant struct {
	link   facts.Link
	n      int
	kept   bool
	before facts.State
	start  time.Time // set only if the link is opaque
}

func holdGrant(link facts.Link, n int) heldGrant {
	h := heldGrant{link: link, n: n, before: link.State(), kept: link.Hold(n)}
	if h.before.Opaque {
		h.start = clock.Now()
	}
	if !h.kept {
		link.Refund(n)
	}
	return h
}

func (h heldGrant) release() {
	if h.kept {
		h.link.Release(h.n)
	}
}

// needsTimeLimit reports whether bytes are kept that the link does not count.
func (h heldGrant) needsTimeLimit() bool { return h.before.HoldsUncounted && h.kept && h.n > 0 }

// settle is given the result of the wait for the other link. If the held grant can still be used, it cuts that to what
// the other link granted, and returns true. Otherwise it refunds both links.
func (h heldGrant) settle(ctx context.Context, other facts.Link, granted int, err error) (int, bool, error) {
	valid := false
	if err == nil {
		valid, err = h.stillValid(ctx)
	}
	switch {
	case valid && h.kept:
		h.link.Refund(h.n - granted)
		return granted, true, nil
	case valid && h.link.Reclaim(granted):
		return granted, true, nil
	case h.kept:
		h.link.Refund(h.n)
	}
	other.Refund(granted)
	return 0, false, err
}

// stillValid reports whether the link has neither been paused nor had its rate cut since the grant.
func (h heldGrant) stillValid(ctx context.Context) (bool, error) {
	now := h.link.State()
	if now.Paused || now.KnownRate < h.before.KnownRate/2 {
		return false, nil
	}
	if !now.Opaque || !now.WaitedSince(h.before, h.start) {
		return true, nil
	}
	// A limiter from outside shows a pause only by making a Take wait.
	asked := clock.Now()
	_, err := facts.Take(ctx, h.link.Limiter, 0)
	return err == nil && clock.Since(asked) < facts.HoldTime, err
}
