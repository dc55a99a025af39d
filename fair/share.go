package fair

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

const maxWeight = 1_000_000

// A Share is a [throttle.Limiter] that gets its part of a [Group]. What it leaves unused goes to the others, and idle
// time earns it nothing. Callers of one share take turns. An idle share costs nothing and needs no closing. A nil or zero
// Share limits nothing.
type Share struct {
	group   *Group
	callers atomic.Int64
	charges atomic.Int64    // how many have yet to be worked off
	turn    interrupt.Mutex // lets one caller at a time into the group
	ready   chan struct{}   // holds one token when that caller is served or is to lead

	bytes, waits, waitTime atomic.Int64

	// The group's mutex guards these.
	player    player
	served    bool
	nextWoken *Share
}

// Share returns a new share with a weight from 1 to 1,000,000.
func (g *Group) Share(weight int) (*Share, error) {
	if err := checkWeight(weight); err != nil {
		return nil, err
	}
	if g == nil || g.parent == nil {
		g = New(nil)
	}
	s := &Share{group: g, ready: make(chan struct{}, 1)}
	s.player = player{share: s, weight: int64(weight), era: -1, round: math.MinInt64 / 2, index: -1}
	s.turn.Init()
	return s, nil
}

func init() {
	facts.Register(func(s *Share) facts.Source {
		if s.unmade() {
			return facts.Of(nil)
		}
		return facts.Of(s.group.parent)
	})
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
	s.adjust(func(d *dealer, p *player) {
		p.position = d.level + (p.position-d.level)*float64(p.weight)/float64(weight)
		p.weight = int64(weight)
	})
	return nil
}

func (s *Share) adjust(change func(*dealer, *player)) {
	s.group.lock()
	defer s.group.unlock()
	d := &s.group.dealer
	d.adjust(&s.player, func() { change(d, &s.player) })
}

// Take implements [throttle.Limiter]. It grants at most one chunk.
func (s *Share) Take(ctx context.Context, n int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if n = max(n, 0); s.unmade() {
		return n, nil
	}
	if n == 0 {
		// After a charge it also waits for its turn, or readers that keep timing out would never have to.
		if _, err := s.group.parent.Take(ctx, 0); err != nil || s.charges.Load() == 0 {
			return 0, err
		}
	}
	s.callers.Add(1)
	defer s.callers.Add(-1)
	defer s.countWait(clock.Now())
	if err := s.turn.Lock(ctx); err != nil {
		return 0, err
	}
	defer s.turn.Unlock()
	charges := s.charges.Load() // first, so that one during the wait is not taken as paid
	got, err := s.group.take(ctx, s, int64(n))
	if err == nil && charges > 0 {
		s.charges.Add(-charges)
	}
	s.bytes.Add(got)
	return int(got), err
}

func (s *Share) countWait(since time.Time) {
	if wait := clock.Since(since); wait >= realWait {
		s.waits.Add(1)
		s.waitTime.Add(int64(wait))
	}
}

// Stats returns the counters of this share alone.
func (s *Share) Stats() throttle.Stats {
	if s.unmade() {
		return throttle.Stats{}
	}
	return throttle.Stats{
		Bytes: max(0, s.bytes.Load()), Waits: s.waits.Load(), WaitTime: time.Duration(s.waitTime.Load()), Waiting: int(s.callers.Load()),
	}
}

// Charge implements [throttle.Limiter]. It charges the parent, and the other shares then catch up.
func (s *Share) Charge(n int) {
	if n > 0 && !s.unmade() {
		s.adjust(func(_ *dealer, p *player) { p.pay(int64(n)) })
		s.charges.Add(1)
		s.bytes.Add(int64(n))
		s.group.parent.Charge(n)
	}
}

// Refund implements [throttle.Limiter].
func (s *Share) Refund(n int) {
	if n > 0 && !s.unmade() {
		s.adjust(func(d *dealer, p *player) { d.forgive(p, int64(n)) })
		s.bytes.Add(-int64(n))
		s.group.parent.Refund(n)
	}
}

// Chunk implements [throttle.Limiter].
func (s *Share) Chunk() int {
	if s.unmade() {
		return callsize.MaxChunk
	}
	s.group.lock()
	defer s.group.unlock()
	return int(s.group.dealer.size(&s.player))
}
