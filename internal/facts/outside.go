package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// outside is the Source of a limiter from outside this module.
type outside struct{ lim Limiter }

// State guesses the rate from the chunk, which the contract puts at about 10 ms of it. The limiter may wrap one that is
// shared with others, so the caller's part may be as little as one chunk in each round.
func (o outside) State() State {
	chunk := int64(max(1, o.lim.Chunk()))
	return State{
		KnownRate: Unlimited, GuessedRate: callsize.RateOf(chunk), CallerRate: callsize.PartOf(chunk),
		Chunk: chunk, Batch: min(chunk, callsize.MaxChunk),
		Blocked: true, Opaque: true, HoldsUncounted: true, PerCaller: true,
	}
}

func (outside) Path() *Path              { return nil }
func (outside) Memory() *callsize.Memory { return nil }
func (outside) Credit(time.Duration)     {}

// Hold always agrees, because the limiter may ignore refunds, and a caller would then pay twice.
func (outside) Hold(int) bool { return true }
func (outside) Release(int)   {}

func (o outside) Reclaim(n int) bool {
	o.lim.Charge(n)
	return true
}

// Outside returns the Source of a limiter about which nothing is known.
func Outside(lim Limiter) Source { return outside{lim} }
