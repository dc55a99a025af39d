package callsize

import "time"

const (
	// minCost is the least time in a call that is worth larger calls.
	minCost = time.Millisecond
	// Calls may grow until the stream waits for 1/slackPart of the time that it is busy.
	slackPart = 8
	// If the limiter fills up during a call, they may grow until it waits growBelow times as long as it is busy. With a
	// shorter wait, what is lost in each call would be much of the rate.
	growBelow = 2
	// Halving a call turns a wait of shrinkAbove into one that is still above growBelow, so the size does not swing.
	shrinkAbove = 6
	// Calls may grow while the fixed cost is at least 1/growPart of the busy time, and shrink below half of that.
	growPart = 8
	// A doubling is kept if it raises the speed by the factor minGain. What it would have gained below that is lost.
	minGain = 1.01
	// One that was taken back is tried again when it would gain that much, or the speed has risen by minRise.
	minRise = 1.05
	// After remeasure grown calls, one of the smallest size shows whether the fixed cost is still there. It costs a
	// whole call, so a call that the fixed cost alone explains counts once, and any other unexplainedWeight times.
	remeasure         = 256
	unexplainedWeight = 8
	maxSize           = 64 << 20
	// A call that takes stallFactor times as long as the last one suggests is a stall.
	stallFactor = 4
)

// A Call is the record of one read or write.
type Call struct {
	Bytes  int
	Full   bool          // the size was what limited it, and not the caller's buffer or the source
	Waited time.Duration // for the limiter
	Busy   time.Duration // in the stream, and for a read in its consumer
	Saved  bool          // the limiter could save all that it earned in the busy time
}

// speed is what a larger call has to raise. Where the limiter loses nothing, that is the speed of the stream alone: the
// wait then depends on what the limiter had saved before, and not on the size.
func (c Call) speed() float64 {
	if c.Saved {
		return float64(c.Bytes) / c.Busy.Seconds()
	}
	return float64(c.Bytes) / (c.Waited + c.Busy).Seconds()
}

// streamBound reports whether the stream took long enough to cost some of the limiter's rate.
func (c Call) streamBound() bool {
	if c.Saved {
		return c.Busy >= minCost && c.Waited < c.Busy/slackPart
	}
	return c.Busy >= minCost && c.Waited/growBelow < c.Busy
}

// Growth enlarges the calls of a stream that pays a fixed cost for each, such as a round trip. It has no lock and reads
// no clock. The zero value is ready for use.
//
// It models the busy time of a call as a fixed cost plus a cost for each byte, and draws that line through a call of
// the smallest size and the latest one. A link that is only slow has no fixed cost, so its calls stay small.
//
// A doubling that does not raise the speed is taken back. Larger calls can even lower it: on a link twice as fast as
// the limit, a call of 200 ms of the rate takes 100 ms, of which a burst of 50 ms saves half.
type Growth struct {
	doublings  int
	smallest   Call    // zero until a call of the smallest size was slow
	last       Call    // the latest of a grown size
	before     float64 // the speed before the last doubling
	onTrial    bool    // that doubling has not been judged yet
	rejected   float64 // the speed with that doubling if it was taken back, and otherwise zero
	grownCalls int     // since smallest was measured
}

// Size returns the size of a call, given the smallest. It is a multiple of that, so it follows a new rate at once.
func (g *Growth) Size(smallest int) int {
	if g.grownCalls >= remeasure {
		return smallest
	}
	return int(max(int64(smallest), min(int64(min(smallest, maxSize))<<g.doublings, maxSize)))
}

// Part returns how many of n bytes to move in the next call. Grown calls divide n evenly, and may be a quarter above
// Size for that, because a small remainder would pay the whole fixed cost too.
func (g *Growth) Part(n, smallest int) int {
	size := g.Size(smallest)
	if size == smallest || n <= size {
		return min(n, size)
	}
	parts := max(n/size, (n-1)/(size+size/4)+1)
	return (n-1)/parts + 1
}

// Expects reports whether the time of c is that of a fixed cost which has been learned. A stall is not, and neither
// is a link that is only slow.
func (g *Growth) Expects(c Call) bool {
	if g.doublings == 0 {
		return false
	}
	usual := float64(g.last.Busy) * max(1, float64(c.Bytes)/float64(g.last.Bytes))
	return float64(c.Busy) <= stallFactor*usual && g.fixedCost(c) >= c.Busy/(2*growPart)
}

// Observe records a call that has ended.
func (g *Growth) Observe(c Call) {
	switch {
	case c.Bytes == 0:
	case g.doublings == 0:
		g.start(c)
	case g.grownCalls >= remeasure:
		g.smallest, g.grownCalls = c, 0
	default:
		g.last = c
		g.countCall(c)
		g.resize(c)
	}
}

func (g *Growth) countCall(c Call) {
	if explained := c.Busy <= g.smallest.Busy*5/4; explained {
		g.grownCalls++
	} else {
		g.grownCalls += unexplainedWeight
	}
}

// resize halves the size, doubles it or leaves it, after a call of a grown size.
func (g *Growth) resize(c Call) {
	if g.largerThanNeeded(c) {
		g.halve()
		return
	}
	if !c.Full { // its speed says nothing about the size
		return
	}
	switch {
	case g.failedTrial(c):
		g.rejected = c.speed()
		g.halve()
	case g.worthDoubling(c):
		g.doublings, g.before, g.onTrial, g.rejected = g.doublings+1, c.speed(), true, 0
	default:
		g.onTrial = false
	}
}

func (g *Growth) halve() {
	g.doublings, g.onTrial = g.doublings-1, false
	if g.doublings == 0 {
		*g = Growth{}
	}
}

// largerThanNeeded reports whether the stream mostly waits for the limiter, or has little fixed cost left to spread.
func (g *Growth) largerThanNeeded(c Call) bool {
	return c.Waited/shrinkAbove > c.Busy || g.fixedCost(c) < c.Busy/(2*growPart)
}

// failedTrial reports whether c is the first call since a doubling, and was no faster.
func (g *Growth) failedTrial(c Call) bool {
	return g.onTrial && c.speed() < g.before*minGain
}

// worthDoubling reports whether the stream holds up the limiter, with a fixed cost that a larger call would spread.
func (g *Growth) worthDoubling(c Call) bool {
	return c.streamBound() && g.fixedCost(c) >= c.Busy/growPart && c.Bytes < maxSize && !g.staysRejected(c.speed())
}

// staysRejected reports whether a doubling was taken back, and the present speed gives no reason to try it again. The
// speed before it may have been that of a call which Part had enlarged, and which the usual size does not reach.
func (g *Growth) staysRejected(speed float64) bool {
	return g.rejected > 0 && g.rejected < speed*minGain && speed < g.before*minRise
}

// start doubles the size after two slow calls in a row. One alone may be a stall, which would pass for a fixed cost.
func (g *Growth) start(c Call) {
	if !c.Full {
		return
	}
	switch {
	case !c.streamBound():
		g.smallest = Call{}
	case g.smallest.Bytes == 0:
		g.smallest = c
	default:
		if c.Busy < g.smallest.Busy {
			g.smallest = c
		}
		g.doublings, g.last = 1, c
	}
}

// fixedCost estimates the part of the busy time of c that a call of no bytes would also take.
func (g *Growth) fixedCost(c Call) time.Duration {
	ratio := float64(c.Bytes) / float64(g.smallest.Bytes)
	if ratio < 1.5 { // the two calls are too much alike to draw a line through
		return min(c.Busy, g.smallest.Busy)
	}
	return time.Duration((float64(g.smallest.Busy)*ratio - float64(c.Busy)) / (ratio - 1))
}
