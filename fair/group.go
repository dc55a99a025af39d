// Package fair divides one limit between its users: by weight with a [Group], and by key with [Keyed].
//
// Streams that share a limiter directly take turns, so one that writes a megabyte at a time gets far more than one
// that writes a kilobyte. Shares are fair in bytes, whatever the size of the writes.
package fair

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/interrupt"
)

// linger is how long a group keeps bytes in hand after its last wait.
const linger = 50 * time.Millisecond

// A Group divides what its parent grants between its busy shares, in proportion to their weights. It is safe for
// concurrent use and needs no closing. The shares of a nil or zero Group limit nothing.
//
// While shares compete, the group takes bytes from the parent a little ahead of their use: usually a chunk or two, and
// at most what the parent can grant in 200 ms. That adds to the parent's bound. It refunds them within 50 ms of going
// quiet.
type Group struct {
	parent throttle.Limiter
	holds  atomic.Bool // the dealer has bytes in hand

	mu     sync.Mutex
	dealer dealer
	watch  stopwatch
	// leader is the waiting share whose caller asks the parent on behalf of all, so that the group needs no
	// goroutine. There is one whenever anybody waits, and nobody else deals meanwhile.
	leader *Share
	woken  *Share // the first of those that unlock is to wake
	bought int64  // the parent's chunk at its last grant
	alarm  clock.Alarm
	due    time.Time // when the alarm rings; zero unless it was set after that grant
}

// New returns a group that divides parent. That may be a [Share] of another group, to divide a tenant's part between
// its connections.
func New(parent throttle.Limiter) *Group {
	// A chain of two links turns nil into no limit, and a grant that breaks the contract into an error.
	g := &Group{parent: throttle.Chain(parent, throttle.Chain())}
	g.alarm = clock.NewAlarm(g.ring)
	return g
}

// lock takes the mutex and follows the parent's chunk.
func (g *Group) lock() {
	g.mu.Lock()
	g.dealer.chunk = int64(max(1, g.parent.Chunk()))
	if g.dealer.chunk < g.bought/4 && g.dealer.held() > 0 {
		g.parent.Refund(int(g.dealer.release())) // bought before a cut in the rate, which must not wait for it
	}
}

func (g *Group) unlock() {
	if holds := g.dealer.held() > 0; holds != g.holds.Load() {
		g.holds.Store(holds)
	}
	s := g.woken
	g.woken = nil
	g.mu.Unlock()
	for s != nil {
		next := s.nextWoken
		s.ready <- struct{}{}
		s = next
	}
}

func (g *Group) wake(s *Share) { s.nextWoken, g.woken = g.woken, s }

func (g *Group) ring() {
	g.lock()
	defer g.unlock()
	if clock.Now().Before(g.due) {
		return // it was set again on the way, so the group is still busy
	}
	if g.due = (time.Time{}); g.leader == nil {
		g.parent.Refund(int(g.dealer.release()))
	}
}

// take serves the one call of s that has its turn.
func (g *Group) take(ctx context.Context, s *Share, n int64) (int64, error) {
	if g.holds.Load() { // bytes in hand must not slip past a pause or a charge
		if _, err := g.parent.Take(ctx, 0); err != nil {
			return 0, err
		}
	}
	g.lock()
	s.player.minGrant = interrupt.MinGrant(ctx)
	if got := g.dealer.spend(&s.player, n); got > 0 {
		g.unlock()
		return got, nil
	}
	g.dealer.join(&s.player, n)
	if g.leader == nil {
		g.leader = s
		return g.lead(ctx, s)
	}
	s.served = false
	g.unlock()

	err := interrupt.Await(ctx, s.ready)
	if err == nil && s.served {
		return s.player.got, nil
	}
	g.lock()
	if err != nil {
		if !s.served && g.leader != s {
			g.dealer.leave(&s.player, false)
			g.unlock()
			return 0, err
		}
		<-s.ready // it was woken first
		if s.served {
			defer g.unlock()
			return s.player.got, nil
		}
	}
	return g.lead(ctx, s)
}

// lead deals, and asks the parent for more, until s is served. Then it hands over to the next in line, and unlocks.
func (g *Group) lead(ctx context.Context, s *Share) (got int64, err error) {
	defer g.unlock()
	for g.deal(s); s.player.index >= 0; g.deal(s) {
		if err = g.fetch(ctx); err != nil {
			g.dealer.leave(&s.player, false)
			break
		}
	}
	g.leader = nil
	if len(g.dealer.line) > 0 {
		// A leader that gives up loses the group its place at the parent. The next must not be as hasty every time.
		if g.leader = g.dealer.line[0].share; err != nil {
			g.leader = g.dealer.veteran().share
		}
		g.wake(g.leader)
	} else if g.due.IsZero() && g.dealer.held() > 0 {
		g.due = clock.Now().Add(linger)
		g.alarm.Set(linger)
	}
	if err != nil {
		return 0, err
	}
	return s.player.got, nil
}

func (g *Group) deal(leader *Share) {
	for p := g.dealer.next(); p != nil; p = g.dealer.next() {
		if p.share != leader {
			p.share.served = true
			g.wake(p.share)
		}
	}
}

// fetch gets one grant from the parent. It frees the mutex meanwhile.
func (g *Group) fetch(ctx context.Context) error {
	n := int(g.dealer.order())
	g.unlock()
	start := clock.Now()
	granted, err := g.parent.Take(ctx, n)
	end := clock.Now()
	g.lock()
	if err != nil {
		return err
	}
	g.bought, g.due = g.dealer.chunk, time.Time{}
	g.dealer.receive(int64(granted), g.watch.judge(int64(granted), g.dealer.chunk, start, end))
	return nil
}
