package quota

import (
	"time"

	"github.com/throttle/throttle/internal/facts"
)

// own keeps the embedded field unexported.
type own = facts.Own

// provider is the facts.Provider of a quota. Every byte has to go through Take, as for a limiter from outside.
type provider struct {
	facts.Provider
	l *Limiter
}

// State is that of no limit or, once the volume is spent, that of the lower rate.
func (s provider) State() facts.State {
	state, spent := facts.NoLimit.State(), s.l.left.Load() == 0
	if spent && s.l.after != nil {
		state = facts.Of(s.l.after).State()
	}
	state.Chunk = min(state.Chunk, int64(s.l.Chunk()))
	if s.l.after == nil {
		state.Most = state.Chunk
	}
	state.Blocked = state.Blocked || spent
	return state
}

// Walk has no member to visit: the count is in the file, so a new limiter would grant no more.
func (provider) Walk(func(facts.Member) bool) bool { return true }

func (s provider) RestoreOverflow(d time.Duration) { facts.Of(s.l.after).RestoreOverflow(d) }

// Reclaim counts n bytes again, and reports false if the plan lacks them. Charge would count them regardless.
func (s provider) Reclaim(n int) bool {
	s.l.mu.Lock()
	granted, ok, err := s.l.tryTake(n)
	s.l.unlock()
	if !ok && err == nil && s.l.after != nil {
		s.l.Charge(n)
		return true
	}
	if granted < n {
		s.l.Refund(granted)
	}
	return ok && granted == n
}
