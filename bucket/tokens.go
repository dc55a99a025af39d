package bucket

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/queue"
)

const (
	// maxLate is the most that a late timer is made up for.
	maxLate = 50 * time.Millisecond
	// maxOverflowTime is how much of its rate a bucket can save during slow calls, and how long it keeps that.
	maxOverflowTime = time.Second
)

// tokens is the token bucket as a queue.Budget: the balance grows at the rate up to the burst, and grants draw on it.
type tokens struct {
	rate           int64
	burst, initial amount.Amount
	burstTime      time.Duration // if set, the burst follows the rate
	payLater       bool

	now     time.Duration
	balance amount.Amount
	// headroom lifts the burst by what the last late timer held back. A sleep takes a millisecond or more, so
	// without it a small burst at a high rate would lose most of the rate.
	headroom amount.Amount
	// charged is set from a Charge until the next grant. A balance below zero then holds up readers before they read,
	// which the debt of paying later does not.
	charged bool

	// A call of 200 ms needs 200 ms of the rate, but the default burst is full after 50. The rest is counted in
	// overflow, and RestoreOverflow gives it back. A burst that the user has set is a promise, so it restores nothing.
	overflowTime time.Duration // maxOverflowTime, or zero
	overflow     amount.Amount // lost since the last wait or RestoreOverflow
	keepUntil    time.Duration // until then, a balance above the burst is kept
}

func (t *tokens) Advance(now, late time.Duration) {
	elapsed := now - t.now
	t.now = now
	if late > 0 {
		t.headroom = amount.Over(t.rate, min(late, maxLate))
	} else if elapsed > maxLate {
		t.headroom = amount.Amount{}
	}
	ceiling := t.burst.Add(t.headroom)
	if now < t.keepUntil {
		ceiling = amount.Max(ceiling, t.balance)
	}
	t.balance = t.balance.Add(amount.Over(t.rate, elapsed))
	if ceiling.Less(t.balance) {
		t.balance, t.overflow = ceiling, t.overflow.Add(t.balance.Sub(ceiling))
	}
}

func (t *tokens) RestoreOverflow(d time.Duration) {
	t.balance = t.balance.Fill(amount.Min(t.overflow, amount.Over(t.rate, d)), amount.Over(t.rate, t.overflowTime))
	t.overflow, t.keepUntil = amount.Amount{}, t.now+t.overflowTime
}

func (t *tokens) OverflowTime() time.Duration { return t.overflowTime }

// Grant waits until the balance covers the least grant. When paying later it waits only until the last debt is paid, and
// then grants all.
func (t *tokens) Grant(r queue.Request) (int64, time.Duration) {
	if r.N == 0 && !t.charged {
		return 0, 0
	}
	need := amount.Of(r.Least())
	if t.payLater {
		need = amount.Amount{}
	}
	if t.balance.Less(need) {
		t.overflow = amount.Amount{}
		return 0, need.Sub(t.balance).Time(t.rate)
	}
	n := r.N
	if !t.payLater {
		n = r.Fit(t.balance.Floor())
	}
	t.balance = t.balance.Sub(amount.Of(n))
	t.charged = false
	return n, 0
}

func (t *tokens) Charge(n int64) {
	t.balance = t.balance.Sub(amount.Of(n))
	t.charged = true
}

func (t *tokens) Refund(n int64) { t.balance = t.balance.Fill(amount.Of(n), t.burst) }

func (t *tokens) SetRate(rate int64) {
	if t.burstTime > 0 {
		t.burst = amount.Max(amount.Over(rate, t.burstTime), amount.Of(1))
		if t.payLater && rate < t.rate {
			// Guava keeps the time saved up, not the bytes. On a rise that would be new credit.
			t.balance = amount.Min(t.balance, amount.Over(rate, t.balance.Time(t.rate)))
		}
	}
	t.rate = rate
	t.headroom = amount.Min(t.headroom, amount.Over(rate, maxLate))
	t.balance = amount.Min(t.balance, t.burst.Add(t.headroom))
}

func (t *tokens) Burst() int64 { return t.burst.Floor() }

func (t *tokens) Saved() int64 { return t.balance.Floor() }

func (t *tokens) Spare() int64 {
	if t.payLater {
		return 0 // the fast path blurs time by up to queue.SpareTime, and Guava's is kept to the microsecond
	}
	return min(t.balance.Floor()/2, amount.Over(t.rate, queue.SpareTime).Floor())
}

func (t *tokens) Rested() bool { return !t.balance.Less(amount.Min(t.initial, t.burst)) }

func (t *tokens) Status() queue.Status {
	if t.charged && t.balance.Less(amount.Amount{}) {
		return queue.Unsettled
	}
	return queue.Settled
}
