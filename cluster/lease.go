package cluster

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/queue"
)

const (
	burstTime = 50 * time.Millisecond
	spareTime = 100 * time.Microsecond
	untilNews = time.Duration(math.MaxInt64)
)

// A lease is a node's queue.Budget: a token bucket that fills at the node's share of the rate, out of a stock of bytes
// that Redis granted. The pace keeps the flow even between two calls, and the stock keeps the total.
type lease struct {
	pace    int64
	metered bool // if not, the bucket fills without a stock
	paused  bool
	failed  bool // every caller is sent away with nothing

	now            time.Duration
	stock, balance amount.Amount
	charged        bool

	used    int64  // bytes since the last call to Redis
	touched bool   // whether anybody has come since then
	awake   bool   // whether those calls are being made
	wake    func() // starts them
}

func (l *lease) touch() {
	if l.touched = true; !l.awake {
		l.awake = true
		l.wake()
	}
}

func (l *lease) burst() amount.Amount {
	return amount.Max(amount.Over(l.pace, burstTime), amount.Of(1))
}

func (l *lease) held() int64 { return l.stock.Add(l.balance).Floor() }

func (l *lease) Advance(now, _ time.Duration) {
	earned := amount.Min(amount.Over(l.pace, now-l.now), l.burst().Sub(l.balance))
	if l.now = now; l.paused {
		return
	}
	if l.metered {
		earned = amount.Min(earned, l.stock)
		l.stock = l.stock.Sub(earned)
	}
	l.balance = l.balance.Add(earned)
}

func (l *lease) Grant(r queue.Request) (int64, time.Duration) {
	free := r.N == 0 && !l.charged
	if !free || l.paused || !l.awake {
		l.touch()
	}
	need := amount.Of(r.Least())
	switch {
	case l.failed || free && !l.paused:
		return 0, 0
	case l.paused || l.metered && l.held() < r.Least():
		return 0, untilNews
	case l.balance.Less(need):
		return 0, need.Sub(l.balance).Time(l.pace)
	}
	n := r.Fit(l.balance.Floor())
	l.Charge(n)
	l.charged = false
	return n, 0
}

func (l *lease) Charge(n int64) {
	l.touch()
	l.balance, l.used, l.charged = l.balance.Sub(amount.Of(n)), amount.Sum(l.used, n), true
}

func (l *lease) Refund(n int64) {
	if l.awake { // or they would never expire
		l.balance = l.balance.Fill(amount.Of(n), l.burst())
	}
}

func (l *lease) SetRate(pace int64) {
	if l.pace = pace; pace >= unmetered && !l.metered {
		l.balance = l.burst()
	}
	excess := amount.Max(l.balance.Sub(l.burst()), amount.Amount{})
	if l.balance = l.balance.Sub(excess); l.metered {
		l.stock = l.stock.Add(excess)
	}
}

// setMetered drops what is held if the mode changes, since it was earned under other rules.
func (l *lease) setMetered(metered bool) {
	if metered != l.metered {
		l.metered = metered
		l.drop(l.held())
	}
}

// drop gives up n of the bytes that are held, out of the stock first.
func (l *lease) drop(n int64) {
	rest := amount.Of(max(n, 0))
	fromStock := amount.Min(rest, l.stock)
	l.stock, l.balance = l.stock.Sub(fromStock), l.balance.Sub(rest.Sub(fromStock))
}

func (l *lease) Burst() int64 { return l.burst().Floor() }

func (l *lease) Spare() int64 {
	if !l.awake || l.paused || l.failed {
		return 0
	}
	return min(l.balance.Floor()/2, amount.Over(l.pace, spareTime).Floor())
}

// Rested needs no burst to be earned back, because a node starts with nothing.
func (l *lease) Rested() bool { return l.balance.Floor() >= 0 }

func (l *lease) Status() queue.Status {
	switch {
	case l.paused:
		return queue.Paused
	case !l.awake || l.charged:
		return queue.Unsettled
	}
	return queue.Settled
}
