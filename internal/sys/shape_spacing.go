package sys

import "time"

const (
	// maxLead is how far the writes may run ahead of their pace. It is a bucket's default burst at minPace, so only a
	// larger burst is ever held back.
	maxLead = minPace / 20
	// recheckTime is the longest that a spaced write takes to see a new limit.
	recheckTime = 100 * time.Millisecond
)

// A spacing is a leaky bucket that paces the writes to a socket at the rates below minPace, at which the kernel must
// not. Unlike the kernel's wait, this one ends when the limit rises.
type spacing struct {
	lead float64 // the bytes that were written ahead of the pace
	at   time.Time
}

// admit counts a write of n bytes and returns zero, or returns how long that write has to wait.
func (s *spacing) admit(now time.Time, limit int64, n int) time.Duration {
	pace := float64(limit) * headroom
	if pace >= minPace {
		return 0
	}
	s.lead, s.at = max(0, s.lead-pace*now.Sub(s.at).Seconds()), now
	if s.lead > maxLead {
		return time.Duration(min((s.lead-maxLead)/pace, recheckTime.Seconds())*float64(time.Second)) + 1
	}
	s.lead += float64(n)
	return 0
}
