package facts

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
)

// HoldTime is how much of its rate a limiter lets callers keep while they wait for another.
const HoldTime = 50 * time.Millisecond

// A Counter holds bytes that a limiter has set aside, so that they can be granted with no lock and no clock.
type Counter struct {
	// Spare is zero while anybody waits, and while the limiter is paused or locked. So nobody is overtaken.
	Spare atomic.Int64
	// These have the same values as in the limiter's State.
	Chunk, Rate atomic.Int64
	Blocked     atomic.Bool
	// Recent is a clock.Monotonic of the last millisecond or so while a crowd waits, and otherwise zero.
	Recent atomic.Int64
	// Refund is the limiter's Refund method.
	Refund func(n int)

	held atomic.Int64 // granted to callers that now wait for another limiter
}

// TryTake takes all of n > 0 bytes, or nothing.
func (c *Counter) TryTake(n int) bool {
	for {
		spare := c.Spare.Load()
		if spare < int64(n) {
			return false
		}
		if c.Spare.CompareAndSwap(spare, spare-int64(n)) {
			return true
		}
		backOff()
	}
}

// backOff spins for a fraction of a microsecond. Callers that retried at once would keep taking the cache line from
// each other, and all be slower. It does not yield, because on a busy machine that can take milliseconds.
func backOff() {
	for spins := 1000; spins > 0; {
		spins--
	}
}

// TryTakeChunk is TryTake for an n that fits, and takes nothing otherwise.
func (c *Counter) TryTakeChunk(n int) bool { return c.fits(n) && c.TryTake(n) }

// fits reports whether n is from one byte to a chunk.
func (c *Counter) fits(n int) bool { return uint64(n-1) < uint64(c.Chunk.Load()) }

// MayRead reports whether n fits, and a Take of nothing would return at once.
func (c *Counter) MayRead(n int) bool { return c.fits(n) && !c.Blocked.Load() }

// A FastPath is the way through any combination of this module's limiters: the atomic variables that a grant reads
// and changes while nobody waits. It never changes once it is made.
type FastPath struct {
	// Opaque is set if a limiter without a Counter is on the path, which then grants nothing.
	Opaque bool

	counters []*Counter
	gates    []*atomic.Bool  // all must be set
	tallies  []*atomic.Int64 // each grant is added to all
}

// ClosedPath is the path of a limiter that has to see every call.
var ClosedPath = &FastPath{Opaque: true}

var emptyCounter Counter

// PathTo returns the path of one limiter.
func PathTo(c *Counter) *FastPath { return &FastPath{counters: []*Counter{c}} }

// And returns the path through both p and q.
func (p *FastPath) And(q *FastPath) *FastPath {
	return &FastPath{
		p.Opaque || q.Opaque, slices.Concat(p.counters, q.counters), slices.Concat(p.gates, q.gates), slices.Concat(p.tallies, q.tallies),
	}
}

// While returns a path that is p while open is set, and otherwise grants nothing.
func (p *FastPath) While(open *atomic.Bool) *FastPath {
	return p.And(&FastPath{gates: []*atomic.Bool{open}})
}

// Counting returns a path that is p, and adds its grants to tally.
func (p *FastPath) Counting(tally *atomic.Int64) *FastPath {
	return p.And(&FastPath{tallies: []*atomic.Int64{tally}})
}

// Counter returns the counter of a path that has nothing else on it, and otherwise one that grants nothing.
func (p *FastPath) Counter() *Counter {
	if p.Opaque || len(p.counters) != 1 || len(p.gates)+len(p.tallies) > 0 {
		return &emptyCounter
	}
	return p.counters[0]
}

// MayRead reports whether a Take of nothing would return at once, and a call of n bytes needs no cutting.
func (p *FastPath) MayRead(n int) bool {
	if !p.isOpen(n) {
		return false
	}
	for _, c := range p.counters {
		if !c.MayRead(n) {
			return false
		}
	}
	return true
}

// TryTake takes all n bytes if that is from one byte to a chunk, and otherwise nothing.
func (p *FastPath) TryTake(n int) bool {
	if !p.isOpen(n) {
		return false
	}
	// Look first, because giving bytes back to an earlier counter takes its lock.
	for _, c := range p.counters {
		if c.Spare.Load() < int64(n) || !c.fits(n) {
			return false
		}
	}
	for i, c := range p.counters {
		if !c.TryTake(n) {
			for _, taken := range p.counters[:i] {
				taken.Refund(n)
			}
			return false
		}
	}
	for _, tally := range p.tallies {
		tally.Add(int64(n))
	}
	return true
}

func (p *FastPath) isOpen(n int) bool {
	if p.Opaque || n <= 0 || n > callsize.MaxChunk {
		return false
	}
	for _, gate := range p.gates {
		if !gate.Load() {
			return false
		}
	}
	return true
}

// Hold reports whether a caller may keep a grant of n bytes while it waits for another limiter. If so, it must call Release
// after that wait. The first holder may keep a grant of any size.
func (p *FastPath) Hold(n int) bool {
	ok := true
	for _, c := range p.counters {
		held := c.held.Add(int64(n))
		ok = ok && (n == 0 || held == int64(n) || held <= amount.Over(c.Rate.Load(), HoldTime).Floor())
	}
	if !ok {
		p.Release(n)
	}
	return ok
}

// Release follows Hold.
func (p *FastPath) Release(n int) {
	for _, c := range p.counters {
		c.held.Add(-int64(n))
	}
}
