package queue

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// With many waiters the Go scheduler never sleeps, so timers are exact and the alarm would ring once for each waiter.
// From batchFrom waiters on, it is set for at least a tick. That serves them in batches, at a fraction of the cost.
const (
	batchFrom = 16
	tick      = time.Millisecond
)

// lockAndAdvance takes the mutex and brings the budget up to the present.
func (q *Queue) lockAndAdvance() {
	q.mu.Lock()
	q.advance()
}

func (q *Queue) advance() {
	spent := q.lent - q.published.counter.Spare.Swap(0)
	q.lent = 0

	elapsed := max(0, clock.Monotonic()-q.read)
	q.read += elapsed
	if !q.paused {
		q.now += elapsed
	}
	if q.line.len > 0 {
		q.published.busy.Add(int64(elapsed))
	}
	var late time.Duration
	if q.due != 0 {
		late = q.now - q.due
	}
	q.algorithm.Advance(q.now, late)

	// The fast path does not know when it granted. If the bytes were charged as of an earlier time, a full bucket
	// would have earned them back since, and could grant more than its burst at once.
	q.count(spent)
	q.charge(spent)
}

// serveAndUnlock serves the waiters that are due, sets the alarm for the next or reopens the fast path, and frees the mutex.
func (q *Queue) serveAndUnlock() {
	chunk := callsize.Crowded(q.fullChunk, int64(q.rate), q.line.len)
	crowded := q.line.len > 1
	var wait time.Duration
	var served *waiter
	last := &served
	for w := q.line.next(q.read); w != nil && !q.paused; w = q.line.next(q.read) {
		wait = q.serve(&w.claim, chunk, crowded)
		if wait > 0 {
			break
		}
		q.line.countLead(w.got, q.fullChunk, w == q.line.head)
		q.remove(w)
		w.served, w.next = true, nil
		*last, last = w, &w.next
	}
	q.setAlarm(min(wait, maxSleep))
	if q.line.len == 0 && q.collected > 0 {
		q.budget.Refund(q.collected)
		q.collected = 0
	}
	if q.line.len == 0 && !q.paused {
		chunk, q.line.lead = q.idleChunk(), 0
		q.lent = max(0, q.budget.Spare())
		q.published.counter.Spare.Store(q.lent)
	}
	q.publish(chunk)
	q.mu.Unlock()

	// Notify after the unlock, because a woken caller takes the mutex at once.
	for served != nil {
		w := served
		served = w.next
		w.ready.Notify()
	}
}

func (q *Queue) setAlarm(wait time.Duration) {
	q.batching = q.coarse && q.line.len >= batchFrom && wait > 0 && wait <= tick
	switch {
	case wait > 0 && q.due != q.now+wait:
		q.due = q.now + wait
		if q.batching {
			wait = tick
		}
		q.alarm.Set(wait)
	case wait == 0 && q.due != 0:
		q.due = 0
		q.alarm.Stop()
	}
}

// ring is called by the alarm, when the first waiter is due.
func (q *Queue) ring() {
	q.lockAndAdvance()
	q.coarse = q.now > q.due
	q.due = 0
	q.serveAndUnlock()
}

// idleChunk returns the chunk while nobody waits.
func (q *Queue) idleChunk() int64 {
	if q.fullChunk >= callsize.Saved {
		return q.fullChunk
	}
	return max(q.fullChunk, min(q.budget.Saved(), callsize.Saved))
}

// serve gives c what the budget allows, and returns how long it has yet to wait. It waits for a chunk, or for the least
// size of its caller if that is more.
func (q *Queue) serve(c *claim, chunk int64, crowded bool) (wait time.Duration) {
	var n int64
	ahead := crowded && c.Credit > 0
	least := min(c.left, max(chunk, min(int64(c.Least), int64(q.rate))))
	switch {
	case c.whole || least == 0 || least <= q.fullChunk && q.collected == 0:
		n, wait = q.budget.Grant(Request{N: c.left, Chunk: least, Whole: c.whole, Crowded: crowded, Ahead: ahead})
	case c.PayLater:
		if n, wait = q.collect(min(least, q.fullChunk), ahead); n > 0 {
			q.charge(least - n)
			n = least
		}
	case crowded:
		n, wait = q.collect(least, ahead)
	default:
		n, wait = q.collect(max(least, min(c.left, q.budget.Saved())), false)
	}
	c.left -= n
	c.got += n
	if wait == 0 {
		q.count(c.got)
	}
	return wait
}

// collect grants n bytes in one turn, though that may be more than the budget can hold. If streams collected them in
// several turns each, they would all finish together. What is collected goes to whoever is next, so a waiter that leaves
// or is overtaken wastes nothing.
func (q *Queue) collect(n int64, ahead bool) (granted int64, wait time.Duration) {
	for q.collected < n {
		part, wait := q.budget.Grant(Request{N: n - q.collected, Chunk: q.fullChunk, Ahead: ahead})
		if part == 0 {
			return 0, wait
		}
		q.collected += part
	}
	q.collected -= n
	return n, 0
}

func (q *Queue) remove(w *waiter) {
	q.stats.WaitTime = time.Duration(amount.Sum(int64(q.stats.WaitTime), int64(q.read-w.since)))
	q.charge(q.line.remove(w))
}

func (q *Queue) charge(n int64) {
	if n > 0 {
		q.budget.Charge(n)
	}
}

func (q *Queue) count(n int64) { q.stats.Bytes = amount.Sum(q.stats.Bytes, n) }
