package fair

// RingAlarm rings the alarm of the share's group now, as a timer does that fired just before it was set again.
func (s *Share) RingAlarm() { s.group.ring() }

// PutInHand gives the share's group n bytes, as if its parent had granted them.
func (s *Share) PutInHand(n int64) {
	s.group.mu.Lock()
	defer s.group.unlock()
	s.group.scheduler.free += n
}

// DropCredit makes s like a share that has been in use for a while.
func (s *Share) DropCredit() { s.flow.credit = 0 }
