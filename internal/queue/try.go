package queue

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
)

// Never is the wait for what time alone will not bring.
const Never = time.Duration(math.MaxInt64)

// TryTake takes all n bytes and returns zero, or takes nothing and returns how long to wait. More than a burst is
// never granted, unless the budget goes into debt for it. The budget must not grant in instalments.
func (q *Queue) TryTake(n int, allowsDebt bool) time.Duration {
	if q == nil {
		return 0
	}
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	c := claim{left: int64(max(n, 0)), whole: true}
	ahead := q.line.ahead(c)
	switch {
	case q.paused, c.left > q.budget.Burst() && !allowsDebt:
		return Never
	case ahead == nil:
		return q.serve(&c, q.fullChunk, false)
	}
	// The first waiter is served when the alarm is due, and the others follow at the rate.
	rest := min(q.line.asked-int64(q.line.head.asked), int64(q.line.len-1)*int64(q.Chunk()))
	wait := amount.Of(amount.Sum(amount.Sum(rest, q.line.debt), c.left)).Time(int64(q.rate))
	return max(1, time.Duration(amount.Sum(int64(wait), int64(q.due-q.now))))
}
