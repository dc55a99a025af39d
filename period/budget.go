package period

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/queue"
)

// periods is Hadoop's rule as a queue.Budget. A call may go when the reserve would still be positive after it. Until
// then each period that has ended adds one budget to the reserve, except that three or more are an idle spell, after
// which the limiter starts afresh.
type periods struct {
	rate   int64
	period time.Duration

	now     time.Duration
	start   time.Duration // of the last period that was added to the reserve
	reserve amount.Amount
	// carried is what could still be spent when a Take had the last period added, because it wanted more than that.
	carried int64
	// overdrawn is what a cut could not take back from this period, because it was spent. A rise in the same period
	// makes it good first, or changing the rate back and forth would mint credit.
	overdrawn amount.Amount
	// lent is what small streams have had of the next budget.
	lent amount.Amount
}

const idlePeriods = 3

func (l *periods) budget() amount.Amount { return amount.Over(l.rate, l.period) }

func (l *periods) Advance(now, late time.Duration) {
	l.now = now
	if late > 0 && now-l.start >= idlePeriods*l.period {
		// A late timer is no idle spell: the missed periods are lost, but what the waiter saved up is not.
		l.start = now - l.period
	}
}

// roll adds the periods that have ended, but only as many as n needs.
func (l *periods) roll(n int64) {
	for l.Spare() < n && l.now-l.start >= l.period {
		l.carried, l.reserve, l.lent = 0, l.reserve.Sub(l.lent), amount.Amount{}
		if age := l.now - l.start; age < idlePeriods*l.period {
			l.start += l.period
			l.reserve = l.reserve.Add(l.budget())
		} else {
			// The idle time pays off a Charge only as far as it reaches.
			l.start = l.now
			l.reserve = amount.Min(l.reserve.Add(amount.Over(l.rate, age)), l.budget())
		}
		l.overdrawn = amount.Amount{}
	}
}

func (l *periods) Grant(r queue.Request) (n int64, wait time.Duration) {
	start, spare := l.start, l.Spare()
	l.roll(r.Least())
	if !r.Whole && l.start == start+l.period {
		l.carried = max(0, spare)
	}
	switch {
	case r.N == 0 && !r.Whole && l.reserve.Floor() >= 0: // every Charge is paid
	case l.Spare() >= r.Least():
		n = r.Fit(l.Spare())
	case r.Ahead && l.reserve.Floor() >= 0:
		return l.lend(r.Least())
	default:
		wait = l.start + l.period - l.now
		if r.Whole {
			n = max(0, l.reserve.Floor())
		}
	}
	l.reserve = l.reserve.Sub(amount.Of(n))
	return n, wait
}

// lend grants n bytes of the next budget, so that a small stream need not wait for it once busy ones have spent this
// one. It lends no faster than the rate earns that budget, which keeps the bound.
func (l *periods) lend(n int64) (granted int64, wait time.Duration) {
	lent := l.lent.Add(amount.Of(n))
	if wait := min(lent.Time(l.rate), l.period) - (l.now - l.start); wait > 0 {
		return 0, wait
	}
	l.lent = lent
	return n, 0
}

// MostLent leaves half of each budget to the busy streams.
func (l *periods) MostLent() int64 { return l.Burst() / 2 }

func (l *periods) Charge(n int64) {
	l.roll(n)
	l.reserve = l.reserve.Sub(amount.Of(n))
}

// Refund fills the reserve up to one budget, and what was carried over. A chain takes a whole chunk and gives back what
// its next link did not grant, so it would otherwise lose the rest of each period.
func (l *periods) Refund(n int64) {
	l.reserve = l.reserve.Fill(amount.Of(n), l.budget().Add(amount.Of(l.carried)))
	if l.carried > 0 && l.budget().Less(l.reserve) {
		// The last period was not needed after all, so it is put back. A reserve of more than one budget would outlast
		// the following periods, and break the bound of four.
		l.start, l.reserve, l.carried = l.start-l.period, l.reserve.Sub(l.budget()), 0
	}
}

func (l *periods) SetRate(rate int64) {
	l.roll(math.MaxInt64) // the past is priced at the old rate
	l.trim()
	rest := l.start + l.period - l.now
	if rate > l.rate {
		extra := amount.Over(rate-l.rate, rest)
		repaid := amount.Min(extra, l.overdrawn)
		l.overdrawn = l.overdrawn.Sub(repaid)
		l.reserve = l.reserve.Add(extra.Sub(repaid))
	} else if excess := amount.Over(l.rate-rate, rest); excess.Floor() < math.MaxInt64 { // or nothing was counted
		unspent := amount.Min(excess, amount.Max(l.reserve, amount.Amount{}))
		l.overdrawn = l.overdrawn.Add(excess.Sub(unspent))
		l.reserve = l.reserve.Sub(unspent)
	}
	l.rate, l.carried = rate, 0
	// After a deep cut, the loan would otherwise take many periods to repay.
	due := amount.Min(l.lent, l.budget())
	l.overdrawn, l.lent = l.overdrawn.Add(l.lent.Sub(due)), due
	l.trim()
}

// trim cuts the reserve to one budget, or to one byte where several budgets go to make a byte.
func (l *periods) trim() { l.reserve = amount.Min(l.reserve, amount.Max(l.budget(), amount.Of(1))) }

func (l *periods) Burst() int64 { return l.budget().Floor() }

func (l *periods) Saved() int64 { return l.Spare() }

// Spare is all that can go without a wait. Hadoop does not read the clock for it either.
func (l *periods) Spare() int64 { return l.reserve.Below() }

func (l *periods) Rested() bool {
	ahead := *l
	ahead.roll(math.MaxInt64)
	return !ahead.reserve.Sub(ahead.lent).Less(l.budget())
}

func (l *periods) Status() queue.Status {
	if l.reserve.Floor() < 0 {
		return queue.Unsettled
	}
	return queue.Settled
}
