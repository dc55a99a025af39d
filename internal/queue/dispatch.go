package queue

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// With many waiters the Go scheduler never sleeps, so timers are exact and the alarm would ring once for each waiter.
// From crowd waiters on, it is set for at least a tick. That serves them in batches, at a fraction of the cost.
const (
	crowd = 16
	tick  = time.Millisecond
)

// lock takes the mutex and brings the budget up to the present.
func (q *Queue) lock() {
	q.mu.Lock()
	q.advance()
}

func (q *Queue) advance() {
	spent := q.lent - q.published.counter.Spare.Swap(0)
	q.lent = 0

	elapsed := max(q.elapsed, clock.Since(q.start))
	if !q.paused {
		q.now += elapsed - q.elapsed
	}
	q.elapsed = elapsed
	var late time.Duration
	if q.due != 0 {
		late = q.now - q.due
	}
	q.limited.Advance(q.now, late)

	// The fast path does not know when it granted. Charging as of now is the choice that keeps the bound.
	q.count(spent)
	q.charge(spent)
}

// unlock serves the waiters that are due, sets the alarm for the next or reopens the fast path, and frees the mutex.
func (q *Queue) unlock() {
	chunk := callsize.Crowded(q.fullChunk, int64(q.rate), q.line.len)
	crowded := q.line.len > 1
	var wait time.Duration
	var served *waiter
	last := &served
	for w := q.line.head; w != nil && !q.paused; w = q.line.head {
		wait = q.serve(&w.claim, chunk, crowded)
		if wait > 0 {
			break
		}
		q.remove(w)
		w.served, w.next = true, nil
		*last, last = w, &w.next
	}
	q.setAlarm(min(wait, maxSleep))
	if q.line.len == 0 && !q.paused {
		chunk = q.fullChunk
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
	q.batching = q.coarse && q.line.len >= crowd && wait > 0 && wait <= tick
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

func (q *Queue) ring() {
	q.lock()
	q.coarse = q.now > q.due
	q.due = 0
	q.unlock()
}

// serve gives c what the budget allows, and returns how long it has yet to wait.
func (q *Queue) serve(c *claim, chunk int64, crowded bool) time.Duration {
	chunk = min(max(chunk, c.MinGrant), q.fullChunk)
	if crowded { // streams that filled their frames in several turns would all send together
		chunk = max(chunk, q.frame())
	}
	n, wait := q.budget.Grant(Request{N: c.left, Chunk: chunk, Whole: c.whole, Crowded: crowded})
	c.left -= n
	c.got += n
	if wait == 0 {
		q.count(c.got)
	}
	return wait
}

func (q *Queue) frame() int64 { return callsize.CrowdedFrame(q.fullFrame, int64(q.rate), q.line.len) }

func (q *Queue) remove(w *waiter) {
	q.stats.WaitTime = time.Duration(amount.Sum(int64(q.stats.WaitTime), int64(q.elapsed-w.since)))
	q.charge(q.line.remove(w))
}

func (q *Queue) charge(n int64) {
	if n > 0 {
		q.budget.Charge(n)
	}
}

func (q *Queue) count(n int64) { q.stats.Bytes = amount.Sum(q.stats.Bytes, n) }
