package fair

import (
	"context"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// maxAheadTime bounds the bytes that go ahead beyond those that the queue gets, as a time at the parent's rate. The parent
// sees the whole queue as one caller, so with 200 new shares at a time the queue would otherwise get one turn in 200.
const maxAheadTime = callsize.CreditTime / 2

// takeAhead serves a stream that sends little from the parent itself, where it goes ahead of the group's queue. It returns
// false if the share has used too much for that.
func (s *Share) takeAhead(ctx context.Context, n int) (got int, ok bool, err error) {
	g := s.group
	g.mu.Lock()
	counted, ok := g.scheduler.admitAhead(&s.flow, int64(n))
	g.unlock()
	if !ok {
		return 0, false, nil
	}
	got, err = facts.Take(ctx, g.parent.Limiter, n)
	s.bytes.Add(int64(got))
	g.mu.Lock()
	defer g.unlock()
	if unused := min(counted, int64(n-got)); unused > 0 {
		g.scheduler.account(&s.flow, -unused)
	}
	g.scheduler.aheadBytes += int64(got)
	if len(g.scheduler.queue) == 0 { // no round may follow that would forget it
		delete(g.scheduler.wentAhead, &s.flow)
		g.scheduler.aheadBytes = 0
	}
	return got, true, err
}

// admitAhead reports whether n bytes of f may go ahead of the queue, and how many of them count against f. Its credit
// pays first. Beyond that it may be about one turn ahead of its part, so a share gains nothing by having many small streams.
func (s *scheduler) admitAhead(f *flow, n int64) (counted int64, ok bool) {
	s.refresh(f)
	counted = max(0, n-f.credit)
	switch {
	case !f.queued() && s.maySpend(f, n):
		return 0, false // it need not wait at all
	case len(s.queue) > 0 && s.aheadBytes > amount.Over(s.parent.Guessed(), maxAheadTime).Floor():
		return 0, false
	case counted == 0:
	case f.queued() && f.overtaken < f.most:
		f.overtaken += counted // if they were counted now, the caller in the queue might never come first
	case !f.queued() && s.lag(f) >= -float64(max(f.lastGrant, callsize.Least)):
		f.pay(counted)
	default:
		return 0, false
	}
	f.credit -= n - counted
	s.wentAhead[f] = struct{}{}
	return counted, true
}

// reserveForThoseAhead gives a reservation to each flow that went ahead while the group waited, as if it had been in the
// queue. Under a period it would otherwise get one call of each budget.
func (s *scheduler) reserveForThoseAhead() {
	for f := range s.wentAhead {
		if !f.queued() {
			s.refresh(f)
			s.reserveForRound(f)
		}
	}
	clear(s.wentAhead)
}
