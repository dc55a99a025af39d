package nice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

var errNotMade = errors.New("nice: a nil or zero limiter limits nothing and cannot be changed; make one with New")

// A Limiter is a token bucket whose rate follows the delay of a link, in one direction. It runs at its ceiling until it
// is given a connection to watch or a delay to observe. While no delays come, the rate of writes stays as it is. That of
// reads grows, because the kernel measures nothing until the reader has made room in its buffer.
//
// It measures inside the calls of its streams, so it has no goroutine or timer of its own and needs no closing. It is
// safe for concurrent use. A nil or zero Limiter limits nothing.
type Limiter struct {
	bucket *bucket.Limiter
	start  time.Time
	due    atomic.Int64 // the time since start at which the next tick ends

	mu         sync.Mutex
	ceiling    throttle.Rate
	controller controller
	watched    watchList
	steering   bool // it has a source of delays
}

// New returns a limiter whose rate stays between its floor and ceiling, which may be [throttle.Unlimited].
func New(ceiling throttle.Rate, opts ...Option) (*Limiter, error) {
	var s settings
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return nil, fmt.Errorf("nice: %w", err)
		}
	}
	b, err := bucket.New(ceiling)
	if err != nil {
		return nil, fmt.Errorf("nice: the ceiling: %w", errors.Unwrap(err))
	}
	if s.floor > ceiling {
		return nil, fmt.Errorf("nice: the floor, %v, is above the ceiling, %v; lower one or raise the other", s.floor, ceiling)
	}
	l := &Limiter{bucket: b, start: time.Now(), ceiling: ceiling}
	l.controller = controller{law: newLaw(float64(cmp.Or(s.floor, defaultFloor)), float64(ceiling)), target: s.target}
	l.due.Store(math.MaxInt64)
	return l, nil
}

func (l *Limiter) inner() *bucket.Limiter {
	if l == nil {
		return nil
	}
	return l.bucket
}

// Observe reports a delay that the caller has measured across the link, such as the round trip of a ping. It may also be a
// one-way delay between two clocks that disagree, but the steps then do not follow the length of the path. Call it for one
// path only, and at least ten times a second: the rate takes no more than one step for each call.
func (l *Limiter) Observe(delay time.Duration) {
	if l.inner() == nil {
		return
	}
	l.mu.Lock()
	l.beginSteering()
	l.controller.observe(delay)
	l.mu.Unlock()
	l.stepIfDue()
}

// beginSteering is called with the mutex held.
func (l *Limiter) beginSteering() {
	if !l.steering {
		now := time.Since(l.start)
		l.steering, l.controller.since, l.controller.granted = true, now, l.bucket.Stats().Bytes
		l.due.Store(int64(now + tick))
		l.applyRate()
	}
}

func (l *Limiter) stepIfDue() {
	if l.inner() == nil {
		return
	}
	now := time.Since(l.start)
	if int64(now) < l.due.Load() || !l.mu.TryLock() { // whoever has the mutex may be reading many sockets
		return
	}
	defer l.mu.Unlock()
	if int64(now) < l.due.Load() {
		return
	}
	l.controller.tick(now, l.bucket.Stats().Bytes, l.watched.read())
	l.due.Store(int64(now + max(tick, l.watched.leastStep())))
	l.applyRate()
}

// applyRate is called with the mutex held.
func (l *Limiter) applyRate() {
	rate := l.ceiling
	if steered := l.controller.law.rate; l.steering && steered < float64(rate) {
		rate = throttle.Rate(steered)
	}
	l.queue().Update(func(int) throttle.Rate { return rate }) // SetRate would count as a user's change
}

func (l *Limiter) queue() *queue.Queue { return facts.Of(l.bucket).Provider.(*queue.Queue) }

// Take implements [throttle.Limiter].
func (l *Limiter) Take(ctx context.Context, n int) (int, error) {
	l.stepIfDue()
	return l.inner().Take(ctx, n)
}

// Charge implements [throttle.Limiter].
func (l *Limiter) Charge(n int) { l.inner().Charge(n) }

// Refund implements [throttle.Limiter].
func (l *Limiter) Refund(n int) { l.inner().Refund(n) }

// Chunk implements [throttle.Limiter].
func (l *Limiter) Chunk() int { return l.inner().Chunk() }

// Unwrap lets shaping, chains and groups read the present rate. The type of its result may change in any release.
func (l *Limiter) Unwrap() throttle.Limiter { return l.inner() }

// SetRate sets the ceiling, so a timetable can steer it. A lower one applies at once, even if it is below the floor.
// The rate rises to a higher one as far as the link allows. A rate of zero or less is an error and changes nothing.
func (l *Limiter) SetRate(ceiling throttle.Rate) error {
	if l.inner() == nil {
		return errNotMade
	}
	if ceiling <= 0 {
		return fmt.Errorf("nice: ceiling %d is not positive; use throttle.Unlimited for none, or Pause to stop", int64(ceiling))
	}
	defer l.queue().Notify(facts.Reconfigured)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ceiling = ceiling
	l.controller.law.setCeiling(float64(ceiling))
	l.applyRate()
	return nil
}

// Rate returns the present rate, also during a pause.
func (l *Limiter) Rate() throttle.Rate { return l.inner().Rate() }

// Pause holds every caller until Resume.
func (l *Limiter) Pause() { l.inner().Pause() }

// Resume ends a pause, however often Pause was called.
func (l *Limiter) Resume() { l.inner().Resume() }

// Stats returns the limiter's counters.
func (l *Limiter) Stats() throttle.Stats { return l.inner().Stats() }
