package fair

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

const (
	// minRound gives a writer that rests between its writes the time to spend its reservation.
	minRound = time.Millisecond
	// idleRound ends a round in which the group takes less than the parent's rate. Otherwise bytes would go on being
	// reserved for flows that have left.
	idleRound = 20 * time.Millisecond
	// maxRound ends any round in which the parent keeps up. Until then, all of a saved burst or of a period's budget
	// is divided by weight.
	maxRound = 200 * time.Millisecond
	// linger is how long a group keeps bytes in hand after the parent's last grant.
	linger = 50 * time.Millisecond
)

// A Group divides what its parent grants between its busy shares, in proportion to their weights. It is safe for
// concurrent use and needs no closing. The shares of a nil or zero Group limit nothing.
//
// While shares compete, the group takes bytes from the parent a little ahead of their use: usually a chunk or two, and
// at most what the parent can grant in 200 ms. That adds to the parent's bound. It refunds them within 50 ms of going
// quiet.
type Group struct {
	parent facts.Known
	path   *facts.FastPath

	// unlock copies these from the scheduler, so that they can be read without the mutex.
	idle        atomic.Bool // nobody waits, and nothing is reserved or in hand
	rivalWeight atomic.Int64

	mu          sync.Mutex
	scheduler   scheduler
	leader      *Share
	takeover    bool  // the leader took over from one that failed, and has not served yet
	rateAtGrant int64 // the parent's rate at its last grant
	roundBytes  int64 // granted by the parent since roundStart

	roundStart, lastReview time.Time
	alarm                  *clock.Alarm
	refundAt               time.Time // when the alarm rings; zero unless it was set after the parent's last grant

	// What unlock is to do once the mutex is free.
	toWake   *Share // the first of a list
	toRefund int64
}

// New returns a group that divides parent. That may be a [Share] of another group, to divide a tenant's part between
// its connections.
func New(parent throttle.Limiter) *Group {
	g := &Group{parent: facts.Of(parent)}
	g.path = g.parent.FastPath().While(&g.idle)
	g.scheduler.nested = !g.parent.Walk(func(m facts.Member) bool {
		_, isShare := m.(shareFacts)
		return !isShare
	})
	g.scheduler.wentAhead = map[*flow]struct{}{}
	g.idle.Store(true)
	g.alarm = clock.NewAlarm(g.ring)
	return g
}

// unlock frees the mutex, and then does what must not happen under it. The parent may be a user's code, which may
// panic.
func (g *Group) unlock() {
	idle := g.scheduler.activeWeight() == 0 && g.scheduler.inHand() == 0
	if idle != g.idle.Load() {
		g.idle.Store(idle)
	}
	weight := g.scheduler.rivalWeight()
	if idle {
		weight = 0
	}
	if weight != g.rivalWeight.Load() {
		g.rivalWeight.Store(weight)
	}
	s, refund := g.toWake, g.toRefund
	g.toWake, g.toRefund = nil, 0
	g.mu.Unlock()
	for s != nil {
		next := s.nextToWake
		s.ready.Notify()
		s = next
	}
	for refund > 0 {
		part := min(refund, math.MaxInt) // an int may have 32 bits
		g.parent.Refund(int(part))
		refund -= part
	}
}

// wake adds s to the shares that are notified once the mutex is free.
func (g *Group) wake(s *Share) { s.nextToWake, g.toWake = g.toWake, s }

// setParentState gives the scheduler the parent's state. After a deep cut in the rate it refunds the bytes in hand, or
// the cut would have no effect until they were spent.
func (g *Group) setParentState(parent facts.State) {
	g.scheduler.parent = parent
	if parent.Guessed() < g.rateAtGrant && g.scheduler.inHand() > amount.Over(parent.Guessed(), maxRound).Floor() {
		g.refundAll()
	}
}

func (g *Group) refundAll() {
	g.scheduler.endRound()
	g.toRefund += g.scheduler.free
	g.scheduler.free = 0
}

// ring refunds the bytes in hand once the group has been quiet for linger.
func (g *Group) ring() {
	g.mu.Lock()
	defer g.unlock()
	if time.Now().Before(g.refundAt) {
		return // the alarm was set again after this call was started
	}
	g.refundAt = time.Time{}
	if g.leader == nil {
		g.refundAll()
	}
}

// take grants up to n bytes to the caller that holds s.callerLock.
func (g *Group) take(ctx context.Context, s *Share, n int64) (int64, error) {
	parent := g.parent.State()
	if parent.Blocked && !g.idle.Load() { // wait for a pause or a charge, even if there are bytes in hand
		if _, err := facts.Take(ctx, g.parent.Limiter, 0); err != nil {
			return 0, err
		}
		parent = g.parent.State()
	}
	least := int64(interrupt.CallerOf(ctx).Least)

	g.mu.Lock()
	g.setParentState(parent)
	s.flow.least = least
	if got := g.scheduler.request(&s.flow, n); got > 0 {
		g.unlock()
		return got, nil
	}
	if g.leader == nil {
		g.leader = s
		return g.lead(ctx, s)
	}
	return g.await(ctx, s)
}

// await waits in the queue until s is served, or becomes the leader. It is called with the mutex held, and frees it.
func (g *Group) await(ctx context.Context, s *Share) (int64, error) {
	s.served = false
	g.unlock()
	err := s.ready.Wait(ctx)
	if err == nil && s.served {
		return s.granted, nil
	}
	g.mu.Lock()
	if err != nil {
		if !s.served && g.leader != s {
			g.scheduler.withdraw(&s.flow)
			g.unlock()
			return 0, err
		}
		s.ready.Consume() // it was woken before its context ended
	}
	if s.served {
		defer g.unlock()
		return s.granted, nil
	}
	return g.lead(ctx, s)
}

// lead serves the queue, and asks the parent for more, until s is served. It is called with the mutex held, and frees
// it, also if the parent panics.
func (g *Group) lead(ctx context.Context, s *Share) (int64, error) {
	defer g.resign(s)
	if g.takeover {
		g.takeover = false
		if err := g.waitOutPause(ctx); err != nil {
			return 0, err
		}
	}
	for {
		g.serve()
		if !s.flow.queued() {
			return s.granted, nil
		}
		if err := g.fetch(ctx); err != nil {
			return 0, err
		}
	}
}

// waitOutPause waits while the parent is paused, and frees the mutex meanwhile. If the last leader gave up during a
// pause, the next would otherwise serve the queue from the bytes in hand.
func (g *Group) waitOutPause(ctx context.Context) error {
	defer g.mu.Lock()
	g.unlock()
	if parent := g.parent.State(); !parent.Paused && !parent.Opaque {
		return nil
	}
	_, err := facts.Take(ctx, g.parent.Limiter, 0)
	return err
}

// serve serves the queue as far as the bytes in hand allow.
func (g *Group) serve() {
	for {
		f := g.scheduler.serveNext()
		if f == nil {
			return
		}
		f.share.served, f.share.granted = true, f.lastGrant
		if f.share != g.leader {
			g.wake(f.share)
		}
	}
}

// resign ends the leadership of s, and frees the mutex.
func (g *Group) resign(s *Share) {
	defer g.unlock()
	failed := s.flow.queued()
	if failed {
		g.scheduler.withdraw(&s.flow)
	}
	g.leader = nil
	queue := g.scheduler.queue
	switch {
	case len(queue) > 0 && failed:
		// Promote a share that has waited long. Otherwise callers with short timeouts would keep losing the group's
		// place in the parent's queue.
		g.leader, g.takeover = queue.longWaiting().share, true
		g.wake(g.leader)
	case len(queue) > 0:
		g.leader = queue.first().share
		g.wake(g.leader)
	case g.refundAt.IsZero() && g.scheduler.inHand()+g.scheduler.reservedWeight > 0:
		g.refundAt = time.Now().Add(linger)
		g.alarm.Set(linger)
	}
}

// fetch gets one grant from the parent, and ends the round if that is due.
func (g *Group) fetch(ctx context.Context) error {
	start := time.Now()
	n, least := g.scheduler.need()
	if caller := interrupt.CallerOf(ctx); caller.Credit > 0 || int64(caller.Least) < least { // the bytes are for all who wait
		ctx = interrupt.WithCaller(ctx, interrupt.Caller{Least: int32(least), PayLater: caller.PayLater})
	}
	granted, waited, parent, err := g.askParent(ctx, int(n), start)
	if err != nil {
		return err
	}
	g.setParentState(parent)
	now := time.Now()
	g.scheduler.receive(int64(granted), now.Sub(start), now)
	g.rateAtGrant, g.refundAt = parent.Guessed(), time.Time{}

	g.endRoundIfDue(now, waited)
	g.roundBytes += int64(granted)
	if elapsed := now.Sub(g.lastReview); elapsed >= maxRound {
		g.scheduler.review(elapsed)
		g.lastReview = now
	}
	return nil
}

// endRoundIfDue is called after each grant of the parent, with whether the group had to wait for it.
func (g *Group) endRoundIfDue(now time.Time, waited bool) {
	switch age := now.Sub(g.roundStart); {
	case waited && age >= minRound:
		g.scheduler.beginContendedRound()
		g.roundStart, g.roundBytes = now, 0
	case age > maxRound:
		g.scheduler.newEpoch()
		g.roundStart, g.roundBytes = now, 0
	case age > idleRound && g.roundBytes < amount.Over(g.rateAtGrant, age).Floor():
		g.scheduler.endRound()
	}
}

// askParent takes up to n bytes from the parent, and frees the mutex meanwhile.
func (g *Group) askParent(ctx context.Context, n int, start time.Time) (got int, waited bool, after facts.State, err error) {
	defer g.mu.Lock()
	g.unlock()
	before := g.parent.State()
	got, err = facts.Take(ctx, g.parent.Limiter, n)
	after = g.parent.State()
	return got, after.WaitedSince(before, start), after, err
}
