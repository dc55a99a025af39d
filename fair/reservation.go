package fair

import "math"

// reservations is the scheduler's account of the bytes in hand in the present round.
type reservations struct {
	free, reserved int64
	reservedWeight int64   // of the flows that have a reservation
	owed           float64 // what their reservations lack, because too little was free when they got them

	round          int64
	contendedRound int64 // the last round that began with a wait for the parent
}

func (r *reservations) inHand() int64 { return r.free + r.reserved }

// reserve moves up to n bytes from free to reserved, and returns how many.
func (r *reservations) reserve(n float64) float64 {
	moved := int64(max(0, min(math.Ceil(n), float64(r.free))))
	r.free, r.reserved = r.free-moved, r.reserved+moved
	return float64(moved)
}

func (r *reservations) unreserve(n float64) {
	moved := int64(max(0, min(n, float64(r.reserved))))
	r.free, r.reserved = r.free+moved, r.reserved-moved
}

// reserveOwed reserves what is owed, as far as the free bytes go, and reports whether that was all of it.
func (r *reservations) reserveOwed() bool {
	if r.owed > 0 {
		r.owed = max(0, r.owed-r.reserve(r.owed))
	}
	return r.owed == 0
}

// endRound ends all reservations. What a flow has not spent by now, it did not want, and the others may have it.
func (s *scheduler) endRound() {
	s.free, s.reserved, s.reservedWeight, s.owed = s.inHand(), 0, 0, 0
	s.round++
}

// beginContendedRound is endRound after a wait for the parent. The flows that are in the queue now are backlogged.
//
// Up to one batch of what was not spent stays reserved, for any flow that is behind. Otherwise a light flow that is
// alone for a moment would have all the bytes in hand, and its rivals would find none when they are back.
func (s *scheduler) beginContendedRound() {
	kept := min(s.reserved, s.batch())
	s.endRound()
	s.contendedRound = s.round
	s.reserve(float64(kept))
	s.reserveForThoseAhead()
}

// reserveForRound gives f a reservation until the round ends: for the bytes that it is behind, and for its part of any
// further rise in the virtual time. A 1 KiB writer is out of the queue between its writes, and a 1 MiB writer would
// otherwise have the rest of the parent's grant before it is back.
func (s *scheduler) reserveForRound(f *flow) {
	f.reservedIn, f.reservedAt = s.round, min(f.virtualFinish, s.virtualTime)
	s.noteActive(f)
	s.reservedWeight += f.weight
	s.owed += max(0, s.lag(f))
	s.reserveOwed()
}

// cancelReservation frees what f has not spent of its reservation, if it has one.
func (s *scheduler) cancelReservation(f *flow) {
	if f.reservedIn != s.round || f.queued() {
		return
	}
	s.reservedWeight -= f.weight
	unspent := max(0, (s.virtualTime-f.reservedAt)*float64(f.weight))
	neverReserved := min(unspent, s.owed)
	s.owed -= neverReserved
	s.unreserve(unspent - neverReserved)
}

// spend grants n of the reserved bytes to f.
func (s *scheduler) spend(f *flow, n int64) {
	s.reserved -= n
	f.reservedAt += float64(n) / float64(f.weight)
	s.noteActive(f)
	s.grant(f, n)
}

// takeFree takes n free bytes for f, which is first in the queue, and reports whether there were enough.
func (s *scheduler) takeFree(f *flow, n int64) bool {
	if n <= s.inHand() && float64(n) <= s.lag(f) {
		s.unreserve(float64(n - s.free)) // outside the queue it could spend these, so it need not wait for them
	}
	if n > s.free {
		return false
	}
	s.free -= n
	return true
}

// advanceTo raises the virtual time towards t, as far as the free bytes cover the reservations, and reports whether
// it got there.
func (s *scheduler) advanceTo(t float64) bool {
	if t <= s.virtualTime {
		return true
	}
	if !s.reserveOwed() {
		return false
	}
	cost := (t - s.virtualTime) * float64(s.reservedWeight)
	if covered := s.reserve(cost); covered < cost {
		s.virtualTime += covered / float64(s.reservedWeight)
		return false
	}
	s.virtualTime = t
	return true
}
