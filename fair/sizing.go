package fair

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// sizing is what the scheduler has seen lately, from which it sizes grants and requests to the parent.
type sizing struct {
	// The highest rate for each unit of weight at which a grant was sized: peakRate since review last resized the
	// grants, and recentRate since it was last called.
	peakRate, recentRate float64
	// The highest active weight at a grant: since the last review, and between the last two.
	recentWeight, earlierWeight int64
	// What the parent has granted since the last review, and its rate between the last two reviews.
	recentBytes, measuredRate int64
	// How long the group has waited for the parent since the last review. waitingRate is what the parent granted for
	// each second of such waiting between the last two reviews, or zero if there was none.
	recentWait  time.Duration
	waitingRate int64
}

// rivalWeight is the total weight by which grants are sized. It is the recent peak of the active weight, because a flow
// that waits for a limit of its own is often not active, but still uses its part of the rate.
func (s *scheduler) rivalWeight() int64 {
	return max(s.activeWeight(), s.recentWeight, s.earlierWeight)
}

// groupRate returns the bytes a second that the group gets. The parent reports what its weight is due, and the group
// gets more than that when others leave their parts unused. It takes the higher estimate, so that a flow which catches
// up is not given too little. turnRate takes the lower, so that no turn lasts too long.
func (s *scheduler) groupRate() int64 { return max(s.parent.CallerRate, s.measuredRate) }

// turnRate returns the bytes a second by which turns are sized. The parent does not count a rival that it serves at
// once, such as one with a lower limit of its own, so it may report three times what the group gets by waiting.
func (s *scheduler) turnRate() int64 {
	if s.waitingRate == 0 {
		return s.parent.CallerRate
	}
	return min(s.parent.CallerRate, s.waitingRate)
}

// grantSize returns how much of n the present caller of f is to get in one turn.
func (s *scheduler) grantSize(f *flow, n int64) int64 {
	turn := callsize.Turn(s.parent.Chunk, s.parent.Guessed(), f.share.partOf(s.turnRate(), s.rivalWeight()))
	return min(n, max(turn, min(f.least, s.parent.Most)))
}

// batch returns how much to ask of the parent for several flows.
func (s *scheduler) batch() int64 {
	rate := s.parent.Guessed()
	batch := callsize.Chunk(rate, callsize.MaxChunk)
	if s.nested {
		return callsize.Batch(batch, rate, s.parent.CallerRate)
	}
	return batch
}

// need returns how much to ask of the parent, and how much of that to wait for in one turn. A flow that is alone asks
// for no more than it would directly.
func (s *scheduler) need() (n, least int64) {
	f := s.queue.first()
	missing := max(1, s.grantSize(f, f.most)-s.free)
	if s.activeWeight() == f.weight {
		return missing, f.least
	}
	least = min(missing, f.least)
	return max(least, s.batch()), least
}

// noteGrant records a grant of n bytes to f.
func (s *scheduler) noteGrant(f *flow, n int64) {
	f.lastGrant = n
	s.recentWeight = max(s.recentWeight, s.activeWeight())
	s.recentRate = max(s.recentRate, float64(s.parent.CallerRate)/float64(max(f.weight, s.recentWeight)))
}

// receive adds a grant of the parent, for which the group waited for the given time, to the free bytes.
func (s *scheduler) receive(n int64, wait time.Duration, now time.Time) {
	s.lastFetch = now
	s.recentWait += wait
	s.free += n
	s.recentBytes += n
}

// review closes a time of observation, which lasted for elapsed.
func (s *scheduler) review(elapsed time.Duration) {
	if s.recentRate < s.peakRate/2 { // turns also vary in a steady state, and each resizing forgives some bytes
		s.resizeLastGrants()
		s.peakRate = 0
	}
	s.peakRate, s.recentRate = max(s.peakRate, s.recentRate), 0
	s.earlierWeight, s.recentWeight = s.recentWeight, 0
	s.measuredRate, s.waitingRate = rateOf(s.recentBytes, elapsed), rateOf(s.recentBytes, s.recentWait)
	s.recentBytes, s.recentWait = 0, 0
}

// rateOf returns the bytes a second of n bytes in d, or zero if d is.
func rateOf(n int64, d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64(min(float64(n)/d.Seconds(), 1<<62))
}

// resizeLastGrants counts the last grant of each waiting flow as one of the present size. After a cut in the rate, or
// when a crowd has come, a flow would otherwise wait for minutes because of one large grant.
func (s *scheduler) resizeLastGrants() {
	s.queue.changeAll(func(f *flow) {
		size := s.grantSize(f, f.lastGrant)
		earliest := min(f.virtualFinish, s.virtualTime)
		f.pay(size - f.lastGrant)
		f.virtualFinish = max(f.virtualFinish, earliest)
		f.lastGrant = size
	})
}
