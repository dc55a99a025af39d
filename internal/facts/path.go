package facts

import (
	"slices"
	"sync/atomic"

	"github.com/throttle/throttle/internal/callsize"
)

// A Counter holds bytes that a limiter has set aside, so that they can be granted with no lock and no clock.
type Counter struct {
	// Spare is zero while anybody waits, and while the limiter is paused or locked. So nobody is overtaken.
	Spare atomic.Int64
	// Chunk and Blocked have the same values as in the limiter's State.
	Chunk   atomic.Int64
	Blocked atomic.Bool
	// Refund is the limiter's Refund method.
	Refund func(n int)
}

// Take takes all of n > 0 bytes, or nothing.
func (c *Counter) Take(n int) bool {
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

// TakeChunk is Take for an n that fits, and takes nothing otherwise.
func (c *Counter) TakeChunk(n int) bool { return c.fits(n) && c.Take(n) }

// fits reports whether n is from one byte to a chunk.
func (c *Counter) fits(n int) bool { return uint64(n-1) < uint64(c.Chunk.Load()) }

// Ready reports whether n fits, and a Take of nothing would return at once.
func (c *Counter) Ready(n int) bool { return c.fits(n) && !c.Blocked.Load() }

// A Path is the fast path through any combination of this module's limiters: the atomic variables that a grant reads
// and changes while nobody waits. It never changes once it is made. A nil *Path grants nothing.
type Path struct {
	counters []*Counter
	gates    []*atomic.Bool  // all must be set
	tallies  []*atomic.Int64 // each grant is added to all
}

var (
	emptyPath    Path
	emptyCounter Counter
)

// PathTo returns the path of one limiter.
func PathTo(c *Counter) *Path { return &Path{counters: []*Counter{c}} }

// And returns the path through both p and q.
func (p *Path) And(q *Path) *Path {
	if p == nil || q == nil {
		return nil
	}
	return &Path{slices.Concat(p.counters, q.counters), slices.Concat(p.gates, q.gates), slices.Concat(p.tallies, q.tallies)}
}

// While returns a path that is p while open is set, and otherwise grants nothing.
func (p *Path) While(open *atomic.Bool) *Path { return p.And(&Path{gates: []*atomic.Bool{open}}) }

// Counting returns a path that is p, and adds its grants to tally.
func (p *Path) Counting(tally *atomic.Int64) *Path {
	return p.And(&Path{tallies: []*atomic.Int64{tally}})
}

// Counter returns the counter of a path that has nothing else on it, and otherwise one that grants nothing.
func (p *Path) Counter() *Counter {
	if p == nil || len(p.counters) != 1 || len(p.gates)+len(p.tallies) > 0 {
		return &emptyCounter
	}
	return p.counters[0]
}

// Ready reports whether a Take of nothing would return at once, and a call of n bytes needs no cutting.
func (p *Path) Ready(n int) bool {
	if !p.isOpen(n) {
		return false
	}
	for _, c := range p.counters {
		if !c.Ready(n) {
			return false
		}
	}
	return true
}

// Take takes all n bytes if that is from one byte to a chunk, and otherwise nothing.
func (p *Path) Take(n int) bool {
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
		if !c.Take(n) {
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

func (p *Path) isOpen(n int) bool {
	if p == nil || n <= 0 || n > callsize.MaxChunk {
		return false
	}
	for _, gate := range p.gates {
		if !gate.Load() {
			return false
		}
	}
	return true
}
