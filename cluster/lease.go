package cluster

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/queue"
)

const (
	burstTime  = 50 * time.Millisecond
	untilReply = time.Duration(math.MaxInt64)
)

// A lease is a node's queue.Budget: a token bucket that fills at the node's share of the rate, out of a stock of bytes
// that Redis granted. The pace keeps the flow even between two calls, and the stock keeps the total.
type lease struct {
	pace    int64
	scale   int64 // multiplies the chunk and the burst
	metered bool  // if not, the bucket fills also when the stock is used up
	paused  bool
	failed  bool // Redis refuses, so every request is granted zero bytes at once

	now            time.Duration
	stock, balance amount.Amount
	charged        bool // Charge was called since the last grant

	renewing bool          // a goroutine renews the lease
	lastUse  time.Duration // when a caller last came
	used     int64         // bytes since the last call to Redis
	ranOut   bool          // since the last reply, a caller had to wait for the stock

	start   func() // starts that goroutine
	recheck func() // tells it that ranOut was set
}

// touch records a use, and starts the renewer if none is running.
func (l *lease) touch() {
	l.lastUse = l.now
	if !l.renewing {
		l.renewing = true
		l.start()
	}
}

func (l *lease) burst() amount.Amount {
	return amount.Max(amount.Over(l.pace, burstTime*time.Duration(l.scale)), amount.Of(1))
}

// inHand returns the bytes that could be given back. A debt does not lower it, because that is paid at the pace.
func (l *lease) inHand() int64 { return l.stock.Add(amount.Max(l.balance, amount.Amount{})).Floor() }

func (l *lease) Advance(now, _ time.Duration) {
	earned := amount.Min(amount.Over(l.pace, now-l.now), l.burst().Sub(l.balance))
	l.now = now
	if l.paused {
		return
	}
	fromStock := amount.Min(earned, l.stock)
	if l.metered {
		earned = fromStock
	}
	l.stock, l.balance = l.stock.Sub(fromStock), l.balance.Add(earned)
}

func (l *lease) Grant(r queue.Request) (int64, time.Duration) {
	free := r.N == 0 && !l.charged
	if !free || l.paused || !l.renewing {
		l.touch()
	}
	need := amount.Of(r.Least())
	switch {
	case l.failed || free && !l.paused:
		return 0, 0
	case l.paused:
		return 0, untilReply
	case l.metered && l.stock.Add(l.balance).Less(need):
		if !l.ranOut {
			l.ranOut = true
			l.recheck()
		}
		return 0, untilReply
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
	if l.renewing { // an idle node holds nothing, since its bytes would never expire
		l.balance = l.balance.Fill(amount.Of(n), l.burst())
	}
}

func (l *lease) SetRate(pace int64) {
	l.pace = pace
	if pace >= uncounted && !l.metered {
		l.balance = l.burst()
	}
	excess := amount.Max(l.balance.Sub(l.burst()), amount.Amount{})
	l.balance = l.balance.Sub(excess)
	if l.metered {
		l.stock = l.stock.Add(excess)
	}
}

// setMetered drops a balance that was earned without a stock, when a stock is needed again.
func (l *lease) setMetered(metered bool) {
	if metered && !l.metered {
		l.balance = amount.Min(l.balance, amount.Amount{})
	}
	l.metered = metered
}

// drop gives up n of the bytes that are held, out of the stock first.
func (l *lease) drop(n int64) {
	rest := amount.Of(max(n, 0))
	fromStock := amount.Min(rest, l.stock)
	l.stock, l.balance = l.stock.Sub(fromStock), l.balance.Sub(rest.Sub(fromStock))
}

func (l *lease) Burst() int64 { return l.burst().Floor() }

func (l *lease) Chunk(usual int64) int64 { return usual * l.scale }

func (l *lease) Saved() int64 { return l.balance.Floor() }

func (l *lease) Spare() int64 {
	if !l.renewing || l.paused || l.failed {
		return 0
	}
	return min(l.balance.Floor()/2, amount.Over(l.pace, queue.SpareTime).Floor())
}

// Rested is true without a full bucket, because a new node starts empty too.
func (l *lease) Rested() bool { return l.balance.Floor() >= 0 }

func (l *lease) Status() queue.Status {
	switch {
	case l.paused:
		return queue.Paused
	case !l.renewing || l.charged:
		return queue.Unsettled
	}
	return queue.Settled
}
