package fair

import "time"

const (
	// A flow stays regular for regularRounds after it was last active, and for at least regularTime. A round may last
	// for only a millisecond, and a flow may wait for the next period of a limit of its own.
	regularRounds = 8
	regularTime   = 80 * time.Millisecond
	// catchUpTime is how much of its part a regular flow may catch up on before the others are served. It is short
	// because their waits add up over nested groups.
	catchUpTime = 30 * time.Millisecond
	// arrearsTime is how much more of its part the flow gets back gradually, as arrears. A flow with a limit of its own
	// can make up for a gap only slowly, and one turn of a light rival can put it further behind than catchUpTime.
	arrearsTime = 90 * time.Millisecond
	// Arrears pay for one in arrearsDivisor bytes of a grant, so the others' waits grow by a third at most.
	arrearsDivisor = 4
	// maxVirtualTime keeps a float64 exact to a byte at any weight.
	maxVirtualTime = 1 << 32
)

// lag returns how many bytes f is behind the virtual time.
func (s *scheduler) lag(f *flow) float64 {
	return (s.virtualTime - f.virtualFinish) * float64(f.weight)
}

// refresh brings the virtual finish of f up to date, after any time away.
func (s *scheduler) refresh(f *flow) {
	if f.queued() {
		return
	}
	s.joinEpoch(f)
	f.regular = s.isRegular(f)
	if f.reservedIn != s.round { // a flow may spend all of its reservation, however long the round is
		s.limitLag(f)
	}
}

// limitLag turns what f may not catch up on at once into arrears, and forgets what is too much for that. Without these
// bounds, a flow that sent little for an hour could then shut the others out.
func (s *scheduler) limitLag(f *flow) {
	if s.lag(f) <= 0 && f.arrears == 0 {
		return
	}
	var part float64 // in bytes a second
	if f.regular {
		part = float64(s.groupRate()) * float64(f.weight) / float64(max(f.weight, s.rivalWeight()))
	}
	if most := part * catchUpTime.Seconds(); s.lag(f) > most {
		f.arrears += s.lag(f) - most
		f.virtualFinish = s.virtualTime - most/float64(f.weight)
	}
	f.arrears = min(f.arrears, part*arrearsTime.Seconds())
}

// noteActive records that f got a reservation, or spent reserved bytes.
func (s *scheduler) noteActive(f *flow) { f.activeIn, f.activeAt = s.round, s.lastFetch }

// isRegular reports whether f competed for the parent lately. Such a flow is probably away only because its goroutine
// woke late or waits for a limit of its own, so it may catch up. Any other flow was idle, which earns nothing.
func (s *scheduler) isRegular(f *flow) bool {
	return s.round-f.activeIn <= regularRounds || f.activeIn != never && s.lastFetch.Sub(f.activeAt) <= regularTime
}

// newEpoch sets the virtual time back to zero, and so forgets who was ahead or behind. Only the flows in the queue keep
// their distance from it. The scheduler has no list of the others, so each learns of it in joinEpoch.
func (s *scheduler) newEpoch() {
	s.epoch++
	s.queue.changeAll(func(f *flow) { f.epoch, f.virtualFinish = s.epoch, f.virtualFinish-s.virtualTime })
	s.virtualTime = 0
	s.endRound()
}

// joinEpoch lets f start afresh if it was last seen in an earlier epoch. Otherwise a flow that was charged 10 MB an
// hour ago, which the parent has long since earned, would wait until the others had sent as much.
func (s *scheduler) joinEpoch(f *flow) {
	if f.epoch != s.epoch {
		f.epoch, f.virtualFinish, f.arrears = s.epoch, s.virtualTime, 0
	}
}

// keepVirtualTimeExact begins an epoch before the virtual time is too large to count a small write.
func (s *scheduler) keepVirtualTimeExact() {
	if s.virtualTime > maxVirtualTime {
		s.newEpoch()
	}
}

// account counts n bytes against f that it got without being scheduled or, if n is negative, gave back. The virtual
// time has often passed a grant by the time of its refund, so a refund may leave f behind.
func (s *scheduler) account(f *flow, n int64) {
	s.refresh(f)
	f.pay(n)
	if f.queued() {
		s.queue.fix(f)
	}
}

// setWeight keeps the lag of f the same in bytes.
func (s *scheduler) setWeight(f *flow, weight int64) {
	s.refresh(f)
	s.cancelReservation(f)
	f.reservedIn = never
	f.virtualFinish = s.virtualTime - s.lag(f)/float64(weight)
	if f.queued() {
		s.queuedWeight += weight - f.weight
		s.queue.fix(f)
	}
	f.weight = weight
}
