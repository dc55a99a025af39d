// Package queue turns a Budget, which is only arithmetic, into a limiter. It does the locking and the waiting, keeps
// callers in order, and serves small requests without a lock or a clock.
package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// maxSleep keeps the time at which a waiter is due from overflowing. A longer wait is slept in parts.
const maxSleep = 365 * 24 * time.Hour

// ErrNotMade is the error of a change to a nil or zero limiter.
var ErrNotMade = errors.New("a nil or zero limiter limits nothing and cannot be changed; make one with New or Open")

// A Queue is a throttle.Limiter. A nil *Queue limits nothing.
//
// Nothing is reserved for a waiter: its grant is sized and taken when it is first in line and due. So one that
// leaves costs the others nothing, and a new rate applies to every waiter at once. Every change ends in serveAndUnlock,
// which serves whoever is due and sets the alarm for the rest, so no wake-up can be lost. The one exception is a caller that
// joins a long line whose alarm is about to ring.
type Queue struct {
	published published
	path      *facts.FastPath
	memory    callsize.Memory
	onChange  atomic.Pointer[func(facts.Change)]

	mu        sync.Mutex
	algorithm Budget
	budget    Budget // in use: algorithm or, while the rate is Unlimited, boundless
	rate      throttle.Rate
	fullChunk int64
	collected int64 // taken from the budget for the next waiter
	lent      int64 // what was last put into the counter
	line      line
	stats     throttle.Stats

	made     time.Time
	read     time.Duration // the clock.Monotonic of the last advance
	now      time.Duration // from made until then, less the time spent paused
	paused   bool
	alarm    *clock.Alarm
	coarse   bool          // the alarm last rang late, as a real one does
	batching bool          // a crowd waits, and the alarm rings within a tick
	due      time.Duration // when the first waiter can be served; zero if the alarm is off
}

// CheckRate returns an error if no limiter can run at r.
func CheckRate(r throttle.Rate) error {
	if r <= 0 {
		return fmt.Errorf("rate %d is not positive; use throttle.Unlimited for no limit, or Pause to stop", int64(r))
	}
	return nil
}

// New returns a queue for a budget that runs at rate.
func New(b Budget, rate throttle.Rate) *Queue {
	q := &Queue{algorithm: b, made: time.Now(), read: clock.Monotonic()}
	q.alarm = clock.NewAlarm(q.ring)
	q.useRate(rate)
	q.published.counter.Refund = q.Refund
	q.path = facts.PathTo(&q.published.counter)
	q.publish(q.idleChunk())
	return q
}

// Take implements throttle.Limiter.
func (q *Queue) Take(ctx context.Context, n int) (int, error) {
	if q == nil {
		return facts.NoLimit.Take(ctx, n)
	}
	n = max(n, 0)
	if !interrupt.Live(ctx) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
	}
	if c := &q.published.counter; n == 0 && !c.Blocked.Load() || n > 0 && c.TryTake(n) {
		return n, nil
	}
	return q.wait(ctx, claim{left: int64(n), Caller: interrupt.CallerOf(ctx)})
}

// TakeAll waits for all n bytes, keeping its place in line. It looks at ctx only if it has to wait.
func (q *Queue) TakeAll(ctx context.Context, n int) error {
	if n <= 0 || q == nil || q.published.counter.TryTake(n) {
		return nil
	}
	_, err := q.wait(ctx, claim{left: int64(n), whole: true})
	return err
}

func (q *Queue) wait(ctx context.Context, c claim) (int, error) {
	w := q.join(&c)
	if w == nil {
		return int(c.got), nil
	}
	if err := w.ready.Wait(ctx); err != nil && q.abandon(w) {
		return 0, err
	}
	got := w.got
	q.mu.Lock()
	q.line.recycle(w)
	q.mu.Unlock()
	return int(got), nil
}

// join puts c into the line, or serves it at once and returns nil.
func (q *Queue) join(c *claim) *waiter {
	q.mu.Lock()
	ahead, isNext := q.line.ahead(*c), q.line.isNext(*c)
	if q.batching && !isNext {
		// The next batch brings everything up to date. If each caller did, they would queue for the mutex.
		defer q.mu.Unlock()
		return q.insert(*c, ahead)
	}
	q.advance()
	defer q.serveAndUnlock()
	if isNext && !q.paused && q.serve(c, q.fullChunk, false) == 0 {
		q.line.countLead(c.got, q.fullChunk, ahead == nil)
		return nil
	}
	return q.insert(*c, ahead)
}

func (q *Queue) insert(c claim, ahead *waiter) *waiter {
	q.stats.Waits++
	return q.line.insert(c, ahead, q.read)
}

// abandon takes w out of the line. It reports false if w was served first, in which case the grant stands.
func (q *Queue) abandon(w *waiter) bool {
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	if w.served {
		w.ready.Consume()
		return false
	}
	q.budget.Refund(w.got)
	q.remove(w)
	q.line.recycle(w)
	return true
}

// Charge implements throttle.Limiter.
func (q *Queue) Charge(n int) {
	if n <= 0 || q == nil {
		return
	}
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	q.count(int64(n))
	q.charge(q.line.charge(int64(n)))
}

// Refund implements throttle.Limiter.
func (q *Queue) Refund(n int) {
	if n <= 0 || q == nil {
		return
	}
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	counted := min(int64(n), q.stats.Bytes)
	q.stats.Bytes, q.stats.Refunded = q.stats.Bytes-counted, amount.Sum(q.stats.Refunded, counted)
	q.budget.Refund(int64(n))
}

// Chunk implements throttle.Limiter.
func (q *Queue) Chunk() int {
	if q == nil {
		return callsize.MaxChunk
	}
	return int(q.published.counter.Chunk.Load())
}

// SetRate changes the rate, for waiting callers too.
func (q *Queue) SetRate(r throttle.Rate) error {
	if err := CheckRate(r); err != nil {
		return err
	}
	if q == nil {
		return ErrNotMade
	}
	q.Update(func(int) throttle.Rate { return r })
	q.Notify(facts.Reconfigured)
	return nil
}

// Update calls change, which may alter the budget and returns its rate from now on, and then serves who can be served.
func (q *Queue) Update(change func(waiters int) throttle.Rate) {
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	r := change(q.line.len)
	if r != q.rate {
		q.algorithm.SetRate(int64(r))
	}
	q.useRate(r)
}

func (q *Queue) useRate(r throttle.Rate) {
	q.rate, q.budget = r, q.algorithm
	q.published.counter.Rate.Store(int64(r))
	if r == throttle.Unlimited {
		q.budget = boundless{}
	}
	saveTime := amount.Of(q.budget.Burst()).Time(int64(r))
	if b, ok := q.budget.(OverflowKeeper); ok {
		saveTime = max(saveTime, b.OverflowTime())
	}
	q.published.saveTime.Store(int64(saveTime))
	q.fullChunk = callsize.Chunk(int64(r), q.budget.Burst())
	if b, ok := q.budget.(Chunker); ok {
		q.fullChunk = min(b.Chunk(q.fullChunk), q.budget.Burst(), callsize.MaxChunk)
	}
	q.line.maxLead = q.fullChunk
	if b, ok := q.budget.(Lender); ok {
		q.line.maxLead = max(q.fullChunk, b.MostLent())
	}
}

// Rate returns the rate, which a pause does not change.
func (q *Queue) Rate() throttle.Rate {
	if q == nil {
		return throttle.Unlimited
	}
	return throttle.Rate(q.published.counter.Rate.Load())
}

// SetPaused stops or restarts both the grants and the budget's time.
func (q *Queue) SetPaused(paused bool) {
	if q == nil {
		return
	}
	q.lockAndAdvance()
	q.paused = paused
	q.serveAndUnlock()
	if paused {
		q.Notify(facts.Paused)
	}
}

// Stats returns the counters. It leaves the budget alone, so that watching a limiter does not change it.
func (q *Queue) Stats() throttle.Stats {
	if q == nil {
		return throttle.Stats{}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.stats
	s.Bytes = amount.Sum(s.Bytes, q.lent-q.published.counter.Spare.Load())
	s.Waiting = q.line.len
	return s
}
