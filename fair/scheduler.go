package fair

import (
	"time"

	"github.com/throttle/throttle/internal/facts"
)

// A scheduler divides the parent's grants, as the package comment describes. It has no lock and reads no clock.
//
// This file chooses who is served. reservation.go keeps the bytes in hand and the rounds, lag.go says how far a flow
// may be behind, sizing.go how large grants and requests to the parent are, and ahead.go who may pass the queue.
type scheduler struct {
	parent       facts.State
	nested       bool      // the parent is or has a share, and so gets only a part of its rate
	lastFetch    time.Time // when the parent last granted bytes
	queue        flowQueue
	queuedWeight int64
	arrivals     int64
	wentAhead    map[*flow]struct{} // of the queue, since the last wait for the parent
	aheadBytes   int64              // how many more bytes went ahead than were granted in turn

	virtualTime float64
	epoch       int64

	reservations
	sizing
}

// activeWeight is the weight of the flows that are in the queue or have a reservation.
func (s *scheduler) activeWeight() int64 { return s.queuedWeight + s.reservedWeight }

// request grants up to n bytes to f out of the reserved bytes. If it cannot, it puts f in the queue and returns zero.
func (s *scheduler) request(f *flow, n int64) int64 {
	s.refresh(f)
	f.asked, f.most = n, s.grantSize(f, n)
	if s.maySpend(f, f.most) {
		s.spend(f, f.most)
		return f.most
	}
	s.enqueue(f)
	return 0
}

// maySpend reports whether f may have n of the reserved bytes: it must be at least that far behind.
func (s *scheduler) maySpend(f *flow, n int64) bool {
	return n > 0 && n <= s.reserved && float64(n) <= s.lag(f)
}

func (s *scheduler) enqueue(f *flow) {
	s.cancelReservation(f)
	s.queuedWeight += f.weight
	s.limitLag(f)
	s.arrivals++
	f.arrival, f.joined = s.arrivals, s.round
	s.queue.push(f)
}

// dequeue takes f out of the queue, with no reservation.
func (s *scheduler) dequeue(f *flow) {
	s.queue.remove(f)
	s.queuedWeight -= f.weight
	f.pay(f.overtaken)
	f.reservedIn, f.overtaken = never, 0
}

// withdraw takes f out of the queue because its caller gave up. A regular flow gets a reservation, as if it had been
// served. Otherwise a rival with a small weight would have all the bytes in hand before the next caller of f comes, and
// f would be further behind than it may catch up on.
func (s *scheduler) withdraw(f *flow) {
	s.dequeue(f)
	if f.regular {
		s.reserveForRound(f)
	}
}

// serveNext serves the first in the queue and returns it, or returns nil if that takes more than is in hand.
func (s *scheduler) serveNext() *flow {
	if len(s.queue) == 0 {
		return nil
	}
	f := s.queue.first()
	if !s.advanceTo(f.virtualFinish) {
		return nil
	}
	n := s.grantSize(f, f.most)
	if !s.takeFree(f, n) {
		return nil
	}
	s.grant(f, n)
	f.collectArrears()
	if !f.regular {
		s.advancePastNewcomer(n)
	}
	backlogged := s.isBacklogged(f)
	s.dequeue(f)
	if backlogged {
		s.reserveForRound(f)
	}
	s.keepVirtualTimeExact()
	return f
}

func (s *scheduler) grant(f *flow, n int64) {
	f.pay(n)
	f.sinceTurn += n
	s.aheadBytes = max(0, s.aheadBytes-n)
	s.noteGrant(f, n)
}

// advancePastNewcomer raises the virtual time after a grant of n bytes to a flow that is not regular. Such a flow
// starts at the virtual time. If a program made a new share for each write, they would otherwise all start at the same
// time, and a flow that is one grant ahead would never be served again.
func (s *scheduler) advancePastNewcomer(n int64) {
	s.virtualTime += float64(n) / float64(s.activeWeight())
}

// isBacklogged reports whether f, which is being served, probably has more to send: it waited for the parent, now or
// earlier in this round. A flow that was served at once gets no reservation, so that a group below its limit goes back
// to the fast path.
func (s *scheduler) isBacklogged(f *flow) bool {
	return f.joined < s.contendedRound || f.reservedIn == s.round
}
