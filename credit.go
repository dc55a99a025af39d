package throttle

import (
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// A credit lets a stream that sends little go ahead of those that send much, as a sparse flow does in FQ-CoDel (RFC 8290).
// It is a token bucket of callsize.Credit bytes that starts full, so a handshake ends in time among busy connections. It
// fills only while the stream is not waiting for the limiter, and at half of the rate that a busy stream gets. So a busy
// stream has none.
//
// Concurrent calls of one stream may miscount a little, which changes only their order.
type credit struct {
	spent atomic.Int64
	since atomic.Int64 // the clock.Monotonic at which the last payment began or ended
}

// lap returns the time since its last call. In a crowd the limiter tells the time, which costs less than the clock.
func (s *side) lap() time.Duration {
	now := s.counter.Recent.Load()
	if now == 0 {
		now = int64(clock.Monotonic())
	}
	return time.Duration(max(0, now-exchange(&s.credit.since, now)))
}

// exchange is a Swap that costs little if the value stays the same, as it mostly does for a busy stream.
func exchange(v *atomic.Int64, n int64) int64 {
	if v.Load() == n {
		return n
	}
	return v.Swap(n)
}

// beginPayment spends credit on n bytes, and tells the limiter whether they may go ahead.
func (s *side) beginPayment(n int) {
	spent, idle := s.credit.spent.Load(), s.lap()
	if spent > 0 && idle > 0 && n <= callsize.Credit {
		spent = max(0, spent-amount.Over(s.lim.State().CallerRate/2, idle).Floor())
	}
	spent = amount.Sum(spent, int64(n))
	exchange(&s.credit.spent, min(spent, callsize.Credit))
	if spent > callsize.Credit {
		s.canceler.SetRank(0)
	} else {
		s.canceler.SetRank(1 + int32(spent))
	}
}

// endPayment is called when the wait for those bytes is over.
func (s *side) endPayment() {
	if s.lap() > callsize.CreditTime {
		s.credit.spent.Store(callsize.Credit)
		s.canceler.SetRank(0)
	}
}
