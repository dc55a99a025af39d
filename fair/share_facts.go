package fair

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// own keeps the embedded field unexported.
type own = facts.Own

// shareFacts is the facts.Provider and the facts.Member of a share.
type shareFacts struct{ *Share }

func (s shareFacts) State() facts.State {
	state := s.group.parent.State()
	state.CallerRate = s.partOf(state.CallerRate, s.group.rivalWeight.Load())
	state.Blocked = state.Blocked || s.charges.Load() > 0
	return state
}

func (s shareFacts) Walk(visit func(facts.Member) bool) bool {
	return visit(s) && s.group.parent.Walk(visit)
}

func (s shareFacts) MadeBefore(t time.Time) bool         { return s.made.Before(t) }
func (s shareFacts) OnChange(changed func(facts.Change)) { s.onChange.Store(&changed) }

// Rested reports whether a new share would be served no sooner.
func (s shareFacts) Rested(time.Duration) bool {
	s.group.mu.Lock()
	defer s.group.unlock()
	scheduler := &s.group.scheduler
	scheduler.refresh(&s.flow)
	return scheduler.activeWeight() == 0 || scheduler.lag(&s.flow) >= 0
}

func (s shareFacts) FastPath() *facts.FastPath { return s.path }

func (s shareFacts) Memory() *callsize.Memory        { return s.group.parent.Memory() }
func (s shareFacts) RestoreOverflow(d time.Duration) { s.group.parent.RestoreOverflow(d) }

func (s shareFacts) Reclaim(n int) bool {
	ok := s.group.parent.Reclaim(n)
	if ok {
		s.account(n)
	}
	return ok
}

// partOf returns what one caller of s can expect of rate, among flows of the given total weight.
func (s *Share) partOf(rate, rivalWeight int64) int64 {
	weight := s.weight.Load()
	fraction := float64(weight) / float64(max(weight, rivalWeight)) / float64(max(1, s.callers.Load()))
	return int64(min(float64(rate)*fraction, 1<<62))
}
