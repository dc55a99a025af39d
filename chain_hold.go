package throttle

import "github.com/throttle/throttle/internal/facts"

// A heldGrant is what one link of a chain has granted to a caller that now waits for the other.
//
// Suppose that a client has 1,000 connections and a bucket of its own, and that they wait for a busy total. If each
// kept its grant of the bucket, they could all send together once the total is free, or after the client was paused.
// So only a few keep it. The others give it back, and take it again after their wait.
type heldGrant struct {
	link          facts.Known
	n             int
	kept, counted bool // by the caller, and by the link
	before        facts.State
}

func (c *chain) hold(link facts.Known, n int) heldGrant {
	h := heldGrant{link: link, n: n, before: link.State()}
	// Where a limiter repeats, the other link would be granted the very bytes that were given back, again and again.
	h.counted = !c.repeats && link.Hold(n)
	if h.kept = h.counted || c.repeats; !h.kept {
		link.Refund(n)
	}
	return h
}

func (h heldGrant) release() {
	if h.counted {
		h.link.Release(h.n)
	}
}

// needsTimeLimit reports whether bytes are kept that the link does not count.
func (h heldGrant) needsTimeLimit() bool { return h.link.FastPath() == nil && h.kept && h.n > 0 }

// settle is given the result of the wait for the other link. If the held grant can still be used, it cuts that to what
// the other link granted, and returns true. Otherwise it refunds both links.
func (h heldGrant) settle(other facts.Known, granted int, err error) (int, bool, error) {
	valid := err == nil && h.stillValid()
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
func (h heldGrant) stillValid() bool {
	now := h.link.State()
	return !now.Paused && now.Rate >= h.before.Rate/2
}
