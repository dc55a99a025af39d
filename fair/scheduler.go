package fair

import (
	"container/heap"
	"math"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

const (
	// A flow that had a reservation in the last regularRounds rounds may catch up on its part of maxLag batches.
	regularRounds = 8
	maxLag        = 4
	// maxVirtualTime keeps a float64 exact to a byte at any weight.
	maxVirtualTime = 1 << 32
)

// A scheduler divides the parent's grants, as the package comment describes. It has no lock and reads no clock.
type scheduler struct {
	parent      facts.State
	queue       flowQueue
	virtualTime float64

	free, reserved               int64 // bytes in hand
	queuedWeight, reservedWeight int64 // of the flows in the queue, and of the others that have a reservation

	epoch, round, arrivals int64
	contendedRound         int64 // the last round that began with a wait for the parent

	// The highest rate for each unit of weight at which a grant was sized: peakRate since review last resized the
	// grants, and recentRate since it was last called.
	peakRate, recentRate float64
	// The highest active weight at a grant, since the last review and between the last two reviews.
	recentWeight, earlierWeight int64
}

func (s *scheduler) inHand() int64       { return s.free + s.reserved }
func (s *scheduler) activeWeight() int64 { return s.queuedWeight + s.reservedWeight }

// rivalWeight is the total weight by which grants are sized. It is the recent peak of the active weight, because a flow
// that waits for a limit of its own is often not active, but still uses its part of the rate.
func (s *scheduler) rivalWeight() int64 {
	return max(s.activeWeight(), s.recentWeight, s.earlierWeight)
}

// lag returns how many bytes f is behind the virtual time.
func (s *scheduler) lag(f *flow) float64 {
	return (s.virtualTime - f.virtualFinish) * float64(f.weight)
}

// grantSize returns how much of n the present caller of f is to get in one turn.
func (s *scheduler) grantSize(f *flow, n int64) int64 {
	turn := callsize.Turn(s.parent.Chunk, s.parent.GuessedRate, f.share.partOf(s.parent.CallerRate, s.rivalWeight()))
	return min(n, max(turn, min(f.minGrant, s.parent.Chunk)))
}

func (s *scheduler) grant(f *flow, n int64) {
	f.pay(n)
	f.lastGrant = n
	s.recentWeight = max(s.recentWeight, s.activeWeight())
	s.recentRate = max(s.recentRate, float64(s.parent.CallerRate)/float64(max(f.weight, s.rivalWeight())))
}

// refresh brings the virtual finish of f up to date, after any time away.
func (s *scheduler) refresh(f *flow) {
	if f.queued() {
		return
	}
	if f.epoch != s.epoch {
		f.epoch, f.virtualFinish = s.epoch, s.virtualTime
	}
	f.regular = s.round-f.round <= regularRounds
	if !f.regular {
		f.virtualFinish = max(f.virtualFinish, s.virtualTime)
	}
}

// spend grants up to n of the reserved bytes, or nothing. An occasional flow may draw on them too. If all such flows
// queued and got reservations, most of each round would be reserved for flows that do not want it.
func (s *scheduler) spend(f *flow, n int64) int64 {
	s.refresh(f)
	n = s.grantSize(f, n)
	if lag := s.lag(f); n == 0 || n > s.reserved || lag < 0 || f.regular && lag < float64(n) {
		return 0
	}
	s.reserved -= n
	f.reservedAt += float64(n) / float64(f.weight)
	s.grant(f, n)
	return n
}

// enqueue puts f in the queue for up to n bytes, and frees what is left of its reservation.
func (s *scheduler) enqueue(f *flow, n int64) {
	s.refresh(f)
	s.cancelReservation(f)
	s.queuedWeight += f.weight
	f.virtualFinish = max(f.virtualFinish, s.virtualTime-maxLag*float64(s.parent.Batch)/float64(s.activeWeight()))
	s.arrivals++
	f.asked, f.arrival, f.joined = n, s.arrivals, s.round
	heap.Push(&s.queue, f)
}

func (s *scheduler) cancelReservation(f *flow) {
	if f.round == s.round && !f.queued() {
		s.reservedWeight -= f.weight
		s.unreserve((s.virtualTime - f.reservedAt) * float64(f.weight))
	}
}

// dequeue takes f out of the queue, with no reservation.
func (s *scheduler) dequeue(f *flow) {
	heap.Remove(&s.queue, f.index)
	s.queuedWeight -= f.weight
	f.round = min(f.round, s.round-1)
}

// serveNext serves the first in the queue and returns it, or returns nil if that takes more than is in hand.
func (s *scheduler) serveNext() *flow {
	if len(s.queue) == 0 || !s.advanceTo(s.queue[0].virtualFinish) {
		return nil
	}
	f := s.queue[0]
	n := s.grantSize(f, f.asked)
	if n <= s.inHand() && float64(n) <= s.lag(f) {
		s.unreserve(float64(n - s.free)) // outside the queue it could spend these, so it need not wait for them
	}
	if n > s.free {
		return nil
	}
	s.free -= n
	s.grant(f, n)
	if !f.regular {
		// Newcomers start at the virtual time, so a steady supply of them would keep it from ever rising.
		s.virtualTime += float64(n) / float64(s.activeWeight())
	}
	backlogged := f.joined < s.contendedRound || f.round == s.round
	s.dequeue(f)
	if backlogged {
		f.round, f.reservedAt = s.round, s.virtualTime-s.reserve(s.lag(f))/float64(f.weight)
		s.reservedWeight += f.weight
	}
	if s.virtualTime > maxVirtualTime {
		s.newEpoch()
	}
	return f
}

// advanceTo raises the virtual time towards t, as far as the free bytes cover the reservations, and reports whether
// it got there.
func (s *scheduler) advanceTo(t float64) bool {
	cost := (t - s.virtualTime) * float64(s.reservedWeight)
	if covered := s.reserve(cost); covered < cost {
		s.virtualTime += covered / float64(s.reservedWeight)
		return false
	}
	s.virtualTime = max(s.virtualTime, t)
	return true
}

// reserve moves up to n bytes from free to reserved, and returns how many.
func (s *scheduler) reserve(n float64) float64 {
	moved := int64(max(0, min(math.Ceil(n), float64(s.free))))
	s.free, s.reserved = s.free-moved, s.reserved+moved
	return float64(moved)
}

func (s *scheduler) unreserve(n float64) {
	moved := int64(max(0, min(n, float64(s.reserved))))
	s.free, s.reserved = s.free+moved, s.reserved-moved
}

// need returns how much to ask of the parent. A flow that is alone asks for no more than it would directly.
func (s *scheduler) need() int64 {
	if f := s.queue[0]; s.activeWeight() == f.weight {
		return max(1, s.grantSize(f, f.asked)-s.free)
	}
	return s.parent.Batch
}

func (s *scheduler) endRound() {
	s.free, s.reserved, s.reservedWeight = s.inHand(), 0, 0
	s.round++
}

// newEpoch sets the virtual time back to zero. Only the flows in the queue keep their distance from it.
func (s *scheduler) newEpoch() {
	s.endRound()
	s.epoch++
	for _, f := range s.queue {
		f.epoch, f.virtualFinish = s.epoch, f.virtualFinish-s.virtualTime
	}
	s.virtualTime = 0
}

// review counts the last grant of each waiting flow as one of the present size, if grants have been below half of their
// peak size since the last review. Otherwise a flow would wait for minutes after one large grant.
func (s *scheduler) review() {
	if s.recentRate < s.peakRate/2 {
		for _, f := range s.queue {
			size := s.grantSize(f, f.lastGrant)
			s.forgive(f, f.lastGrant-size)
			f.lastGrant = size
		}
		heap.Init(&s.queue)
		s.peakRate = 0
	}
	s.peakRate, s.recentRate = max(s.peakRate, s.recentRate), 0
	s.earlierWeight, s.recentWeight = s.recentWeight, 0
}

// forgive takes n bytes off the virtual finish of f, but does not move it behind the virtual time.
func (s *scheduler) forgive(f *flow, n int64) {
	least := min(f.virtualFinish, s.virtualTime)
	f.pay(-n)
	f.virtualFinish = max(f.virtualFinish, least)
}

// account counts n bytes against f that it got without being scheduled or, if n is negative, gave back.
func (s *scheduler) account(f *flow, n int64) {
	s.refresh(f)
	if n > 0 {
		f.pay(n)
	} else {
		s.forgive(f, -n)
	}
	if f.queued() {
		heap.Fix(&s.queue, f.index)
	}
}

// setWeight keeps the lag of f the same in bytes.
func (s *scheduler) setWeight(f *flow, weight int64) {
	s.refresh(f)
	s.cancelReservation(f)
	f.round = min(f.round, s.round-1)
	f.virtualFinish = s.virtualTime - s.lag(f)/float64(weight)
	if f.queued() {
		s.queuedWeight += weight - f.weight
		heap.Fix(&s.queue, f.index)
	}
	f.weight = weight
}
