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

// lap returns the time since its last call.
func (c *credit) lap() time.Duration {
	now := int64(clock.Monotonic())
	return time.Duration(max(0, now-c.since.Swap(now)))
}

// beginPayment spends credit on n bytes, and tells the limiter whether they may go ahead.
func (s *side) beginPayment(n int) {
	spent, idle := int64(n), s.credit.lap()
	if before := s.credit.spent.Load(); before > 0 && n <= callsize.Credit {
		spent += max(0, before-amount.Over(s.lim.State().CallerRate/2, idle).Floor())
	}
	s.credit.spent.Store(min(spent, callsize.Credit))
	if spent > callsize.Credit {
		s.canceler.SetRank(0)
	} else {
		s.canceler.SetRank(1 + int32(spent))
	}
}

// endPayment is called when the wait for those bytes is over.
func (s *side) endPayment() {
	if s.credit.lap() > callsize.CreditTime {
		s.credit.spent.Store(callsize.Credit)
		s.canceler.SetRank(0)
	}
}
