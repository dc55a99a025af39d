package fair

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

const maxWeight = 1_000_000

// A Share is a [throttle.Limiter] that gets its part of a [Group]. What it leaves unused goes to the others, and idle
// time earns it nothing. Callers of one share take turns. An idle share costs nothing and needs no closing. A nil or zero
// Share limits nothing.
type Share struct {
	own
	group *Group
	path  *facts.FastPath
	made  time.Time

	weight     atomic.Int64
	onChange   atomic.Pointer[func(facts.Change)]
	callers    atomic.Int64     // calls of Take that could not use the fast path and have not returned
	charges    atomic.Int64     // calls of Charge since its last turn
	callerLock interrupt.Mutex  // lets one caller at a time into the group
	ready      interrupt.Signal // notified when that caller is served or is to lead

	bytes, refunded, waits, waitTime atomic.Int64

	// The group's mutex guards these.
	flow       flow
	served     bool
	granted    int64
	nextToWake *Share
}

// Share returns a new share with a weight from 1 to 1,000,000.
func (g *Group) Share(weight int) (*Share, error) {
	if err := checkWeight(weight); err != nil {
		return nil, err
	}
	if g == nil || g.parent.Limiter == nil {
		g = New(nil)
	}
	s := &Share{group: g, made: time.Now()}
	s.path, s.flow = g.path.Counting(&s.bytes), newFlow(s, weight)
	s.own = facts.OwnedBy(s, shareFacts{s})
	s.weight.Store(int64(weight))
	s.callerLock.Init()
	s.ready.Init()
	return s, nil
}

func (s *Share) unmade() bool { return s == nil || s.group == nil }

func checkWeight(weight int) error {
	if weight < 1 || weight > maxWeight {
		return fmt.Errorf("fair: weight %d is out of range; give 1 to %d, and 1 for equal shares", weight, maxWeight)
	}
	return nil
}

// SetWeight changes the weight at once, also for a caller that is waiting. A bad weight changes nothing.
func (s *Share) SetWeight(weight int) error {
	if err := checkWeight(weight); err != nil {
		return err
	}
	if s.unmade() {
		return errors.New("fair: a nil or zero share has no weight; make one with Group.Share")
	}
	if changed := s.onChange.Load(); changed != nil {
		defer (*changed)(facts.Reconfigured)
	}
	s.group.mu.Lock()
	defer s.group.unlock()
	s.group.scheduler.setWeight(&s.flow, int64(weight))
	s.weight.Store(int64(weight))
	return nil
}

// Take implements [throttle.Limiter]. It grants at most one chunk.
func (s *Share) Take(ctx context.Context, n int) (int, error) {
	if s.unmade() {
		return facts.NoLimit.Take(ctx, n)
	}
	n = max(n, 0)
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if s.path.TryTake(n) {
		return n, nil
	}
	if n == 0 {
		// After a charge it also waits for its turn, or readers that keep timing out would never have to.
		if _, err := facts.Take(ctx, s.group.parent.Limiter, 0); err != nil || s.charges.Load() == 0 {
			return 0, err
		}
	}
	return s.takeFromGroup(ctx, n)
}

func (s *Share) takeFromGroup(ctx context.Context, n int) (int, error) {
	s.callers.Add(1)
	defer s.callers.Add(-1)
	defer s.countWait(s.group.parent.State(), time.Now())
	if interrupt.CallerOf(ctx).Credit > 0 && n > 0 {
		if got, ok, err := s.takeAhead(ctx, n); ok {
			return got, err
		}
	}
	if err := s.callerLock.Lock(ctx); err != nil {
		return 0, err
	}
	defer s.callerLock.Unlock()
	charges := s.charges.Load() // read before the wait, so that a charge during it stays unpaid
	got, err := s.group.take(ctx, s, int64(n))
	if err == nil && charges > 0 {
		s.charges.Add(-charges)
	}
	s.bytes.Add(got)
	return int(got), err
}

func (s *Share) countWait(before facts.State, start time.Time) {
	if s.group.parent.State().WaitedSince(before, start) {
		s.waits.Add(1)
		s.waitTime.Add(int64(time.Since(start)))
	}
}

// account records n bytes that the share got without being scheduled or, if n is negative, gave back.
func (s *Share) account(n int) {
	s.bytes.Add(int64(max(0, n)))
	s.group.mu.Lock()
	defer s.group.unlock()
	if n < 0 {
		s.refunded.Store(min(s.refunded.Load()-int64(n), s.bytes.Load()))
	}
	s.group.scheduler.account(&s.flow, int64(n))
}

// Stats returns the counters of this share alone.
func (s *Share) Stats() throttle.Stats {
	if s.unmade() {
		return throttle.Stats{}
	}
	refunded := s.refunded.Load() // first, since it is never more than the bytes before it
	bytes := s.bytes.Load()
	return throttle.Stats{
		Bytes: bytes - refunded, Refunded: refunded,
		Waits: s.waits.Load(), WaitTime: time.Duration(s.waitTime.Load()), Waiting: int(s.callers.Load()),
	}
}

// Charge implements [throttle.Limiter]. It charges the parent, and the other shares then catch up.
func (s *Share) Charge(n int) {
	if n > 0 && !s.unmade() {
		s.account(n)
		s.charges.Add(1)
		s.group.parent.Charge(n)
	}
}

// Refund implements [throttle.Limiter].
func (s *Share) Refund(n int) {
	if n > 0 && !s.unmade() {
		s.account(-n)
		s.group.parent.Refund(n)
	}
}

// Chunk implements [throttle.Limiter].
func (s *Share) Chunk() int {
	if s.unmade() {
		return callsize.MaxChunk
	}
	state := s.group.parent.State()
	return int(callsize.Turn(state.Chunk, state.Guessed(), s.partOf(state.CallerRate, s.group.rivalWeight.Load())))
}
