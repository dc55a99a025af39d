package throttle

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// fullCredit leaves one byte after a call of callsize.Credit bytes, which therefore still goes ahead.
const fullCredit = callsize.Credit + 1

// beginPayment spends the stream's credit on n bytes, which go ahead of other streams if some is left.
//
// Credit lets a stream that sends little pass those that send much, as a sparse flow does in FQ-CoDel (RFC 8290). It is a
// token bucket of callsize.Credit bytes that starts full, so a handshake ends in time among busy connections. It fills only
// while the stream is not waiting for the limiter, and at half of the rate that a busy stream gets. So a busy stream has none.
// Concurrent calls of one stream may miscount a little, which changes only their order.
func (s *side) beginPayment(n int) {
	credit, idle := s.canceler.Credit(), s.lap()
	if credit < fullCredit && idle > 0 && n < fullCredit {
		credit += int(min(amount.Over(s.lim.State().CallerRate/2, idle).Floor(), int64(fullCredit-credit)))
	}
	s.canceler.SetCredit(max(0, credit-n))
}

// endPayment is called when the wait for those bytes is over.
func (s *side) endPayment() {
	if s.lap() > callsize.CreditTime {
		s.canceler.SetCredit(0)
	}
}

// lap returns the time since its last call. In a crowd the limiter tells the time, which costs less than the clock.
func (s *side) lap() time.Duration {
	last, now := s.lastLap.Load(), s.counter.Recent.Load()
	if now == 0 {
		now = int64(clock.Monotonic())
	}
	if now != last {
		s.lastLap.Store(now)
	}
	return time.Duration(now - last)
}
