package backpressure

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/interrupt"
)

// A batch takes items until it is due.
type batch[T any] struct {
	items           []T
	size, firstSize int // of all items, and of the first
	due             time.Time
}

// A buffer is Spark's block generator with a bound: a queue of batches, for many producers and one consumer.
type buffer[T any] struct {
	start                time.Time
	base                 time.Duration // the interval that the user gave
	done                 chan struct{} // closed when no more items are taken
	maxBatch, maxPending int
	turn                 interrupt.Mutex // makes producers wait for room in their order of arrival

	mu        sync.Mutex
	interval  time.Duration
	blocked   time.Duration // how long producers have waited for room
	blockedAt time.Time     // since when one is waiting, or zero
	current   *batch[T]     // the one that is being processed
	queue     []*batch[T]   // only the last can still take items
	closed    error         // why no more are taken
	changed   chan struct{} // closed and replaced when a waiter may have something to do
}

func newBuffer[T any](interval time.Duration, maxBatch, maxPending int) *buffer[T] {
	q := &buffer[T]{
		start: time.Now(), base: interval, interval: interval, maxBatch: maxBatch, maxPending: maxPending,
		done: make(chan struct{}), changed: make(chan struct{}),
	}
	q.turn.Init()
	return q
}

func (q *buffer[T]) add(ctx context.Context, item T, cost int) error {
	if err := q.turn.Lock(ctx); err != nil {
		return err
	}
	defer q.turn.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.closed == nil {
		b := q.batchFor(cost)
		if b != nil {
			b.items = append(b.items, item)
			b.size += cost
			b.firstSize = cmp.Or(b.firstSize, cost)
			if b.size >= q.maxBatch {
				q.cut()
			}
			return nil
		}
		q.blockedAt = time.Now()
		q.await(ctx.Done())
		q.blocked += time.Since(q.blockedAt)
		q.blockedAt = time.Time{}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return q.closed
}

// batchFor returns the batch that an item belongs in, and starts one if needed. It returns nil if the buffer is full.
func (q *buffer[T]) batchFor(cost int) *batch[T] {
	now := time.Now()
	if len(q.queue) > 0 {
		if b := q.queue[len(q.queue)-1]; now.Before(b.due) {
			if cost <= q.maxBatch-b.size {
				return b
			}
			q.cut()
		}
	}
	if len(q.queue) > q.maxPending {
		return nil
	}
	b := &batch[T]{due: now.Add(q.base - now.Sub(q.start)%q.base)}
	if q.interval > q.base {
		b.due = now.Add(q.interval) // with due times at fixed multiples of the interval, each full batch would be followed by a short one
	}
	q.queue = append(q.queue, b)
	q.notify()
	return b
}

// setInterval applies d to the next batch, and to the open one if that makes it due sooner.
func (q *buffer[T]) setInterval(d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.queue); n > 0 && d < q.interval {
		if open, latest := q.queue[n-1], time.Now().Add(d); open.due.After(latest) {
			open.due = latest
		}
	}
	q.interval = d
}

// takeBlockedTime returns how long producers have waited for room since the last call.
func (q *buffer[T]) takeBlockedTime() (d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	d, q.blocked = q.blocked, 0
	if !q.blockedAt.IsZero() {
		d, q.blockedAt = d+time.Since(q.blockedAt), time.Now()
	}
	return d
}

// cut makes the last batch due now, if it was not yet.
func (q *buffer[T]) cut() {
	if n, now := len(q.queue), time.Now(); n > 0 && now.Before(q.queue[n-1].due) {
		q.queue[n-1].due = now
	}
	q.notify()
}

// next waits for a batch to be due. With a positive timeout, it returns nil after the buffer was empty for that long.
// It reports false once the buffer is closed and empty.
func (q *buffer[T]) next(timeout time.Duration) (b *batch[T], open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	deadline := time.Now().Add(timeout)
	for len(q.queue) == 0 {
		switch {
		case q.closed != nil:
			return nil, false
		case timeout == 0:
			q.await(nil)
		case !q.awaitUntil(deadline):
			return nil, true
		}
	}
	for time.Now().Before(q.queue[0].due) {
		q.awaitUntil(q.queue[0].due)
	}
	q.current = q.queue[0]
	q.queue = slices.Delete(q.queue, 0, 1)
	q.notify()
	return q.current, true
}

// finishFirst takes the first item out of the batch that next returned.
func (q *buffer[T]) finishFirst() {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.current
	b.items, b.size = b.items[1:], b.size-b.firstSize
}

// finish forgets the batch that next returned.
func (q *buffer[T]) finish() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.current = nil
}

func (q *buffer[T]) close(why error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed == nil {
		q.closed = why
		close(q.done)
	}
	q.cut()
}

// drain removes and returns every item that was not finished.
func (q *buffer[T]) drain() (items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, b := range slices.Insert(q.queue, 0, q.current) {
		if b != nil {
			items = append(items, b.items...)
		}
	}
	q.current, q.queue = nil, nil
	return items
}

func (q *buffer[T]) notify() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// await releases the lock until something changes or stop is closed.
func (q *buffer[T]) await(stop <-chan struct{}) {
	changed := q.changed
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-changed:
	case <-stop:
	}
}

// awaitUntil is await with a time to stop at. It reports false if that had already come.
func (q *buffer[T]) awaitUntil(t time.Time) bool {
	left := time.Until(t)
	if left <= 0 {
		return false
	}
	stop := make(chan struct{})
	alarm := clock.NewAlarm(func() { close(stop) })
	alarm.Set(left)
	defer alarm.Stop()
	q.await(stop)
	return true
}
