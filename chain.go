package throttle

import (
	"slices"

	"github.com/throttle/throttle/internal/chain"
	"github.com/throttle/throttle/internal/facts"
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
			rest = chain.New(facts.Of(lim), facts.Of(rest))
		}
	}
	return orUnlimited(rest)
}
