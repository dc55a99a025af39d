package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// outside is the Provider of a limiter from outside this module.
type outside struct{ lim Limiter }

// State has no rate; see [State.Guessed]. The limiter may wrap one that is shared with others, so the caller's part may be
// as little as one chunk in each round.
func (o outside) State() State {
	chunk := int64(max(1, o.lim.Chunk()))
	return State{
		Rate: Unlimited, CallerRate: callsize.PartOf(chunk), Chunk: chunk, Most: callsize.RateOf(chunk),
		Blocked: true, Opaque: true,
	}
}

func (outside) Walk(visit func(Member) bool) bool { return visit(new(unknown)) }

func (outside) FastPath() *FastPath           { return ClosedPath }
func (outside) Memory() *callsize.Memory      { return nil }
func (outside) RestoreOverflow(time.Duration) {}

func (o outside) Reclaim(n int) bool {
	o.lim.Charge(n)
	return true
}

// Outside returns the Provider of a limiter about which nothing is known.
func Outside(lim Limiter) Provider { return outside{lim} }

// restTime is how long a limiter whose state cannot be read has to be unused before it counts as rested.
const restTime = 10 * time.Minute

// unknown is the Member that stands for a limiter from outside. It has a size so that no two are equal.
type unknown struct{ _ byte }

func (unknown) MadeBefore(time.Time) bool      { return false }
func (unknown) Rested(idle time.Duration) bool { return idle >= restTime }
func (unknown) OnChange(func(Change))          {}
