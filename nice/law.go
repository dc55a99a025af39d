package nice

import (
	"cmp"
	"math"
	"time"
)

const (
	// firstRate is TCP's first window of ten segments on a path of 200 ms.
	firstRate = 72_000

	// A short queue is emptied in drainSteps, by a cut of at least leastCut of the delivered rate. The effect of a cut shows
	// only two steps later, so a faster law would swing.
	drainSteps = 3
	leastCut   = 0.07
	// The rate then returns to what the link delivered. A receiver returns to receiversPart of that, since shaping lets in a
	// tenth more than the rate while its buffer fills.
	receiversPart = 0.88
	// It rests there, so that the queue is empty for most of the time.
	restSteps = 8

	// The first step after a cut adds firstGrowth × √rate bytes a second, which is 0.5% at 2.5 MB/s. The root lets the
	// slower of two limiters on one link gain on the faster.
	firstGrowth = 8
	// Each further step adds acceleration times the part that the last one did, until the rate doubles.
	acceleration = 1.3
)

// A step is what was measured since the law was last applied. Rates are in bytes a second.
type step struct {
	queueing
	length    time.Duration // that steps have at present
	granted   float64       // by the limiter
	delivered float64       // by the link
	receiving bool
}

// A law computes the rate, as the package comment describes. It has no clock, socket or lock.
type law struct {
	floor, ceiling float64
	rate           float64

	// delivered is a moving average in which each step counts half, since one step may hold only a few packets.
	delivered float64

	draining   int     // how many steps in a row have had a queue
	calm       int     // and how many had none before those
	rateBefore float64 // the rate before that queue
	capacity   float64 // what the link delivered during it
	rest       int     // steps until the rate grows again
	growth     float64 // the part of the rate that the next step adds
}

func newLaw(floor, ceiling float64) law {
	l := law{floor: floor, ceiling: ceiling, growth: 1}
	l.set(firstRate)
	return l
}

// set keeps the rate within its bounds. A ceiling below the floor wins.
func (l *law) set(rate float64) { l.rate = min(max(rate, l.floor), l.ceiling) }

func (l *law) apply(s step) {
	l.delivered = (cmp.Or(l.delivered, s.delivered) + s.delivered) / 2
	switch {
	case s.delay > s.threshold:
		l.cut(s)
	case l.draining == 1 && l.calm >= drainSteps:
		// The queue was a burst, or an error of measurement. If it comes again at once, the cut is what emptied it.
		l.draining, l.calm = 0, 0
		l.set(l.rateBefore)
	case l.draining > 0:
		l.resume(s)
	default:
		if l.calm++; l.rest > 0 {
			l.rest--
		} else {
			l.grow(s)
		}
	}
}

func (l *law) cut(s step) {
	if l.draining++; l.draining == 1 {
		l.rateBefore, l.capacity = l.rate, 0
	}
	// A receiver sees a queue for some steps after it has gone, and a timeout delivers nothing. So the capacity falls no
	// faster than the rate does beside another flow.
	l.capacity = max(l.delivered, l.capacity*(1-leastCut))
	// Dividing keeps one very long delay from taking the rate to the floor.
	part := max(s.delay/(drainSteps*s.length.Seconds()), leastCut)
	l.set(min(l.rate*(1-leastCut), l.delivered/(1+part)))
}

// resume stays within the rate that made the queue, since the end of a timeout delivers many steps' bytes at once.
func (l *law) resume(s step) {
	if s.receiving {
		l.capacity *= receiversPart
	}
	l.set(max(l.rate, min(l.capacity, l.rateBefore)))
	l.draining, l.calm, l.rest, l.growth = 0, 0, restSteps, firstGrowth/math.Sqrt(l.rate)
}

// grow stays within twice of what is used. Beyond that there is no evidence that the link carries the rate.
func (l *law) grow(s step) {
	l.set(min(l.rate*(1+l.growth), max(l.rate, 2*s.granted)))
	l.growth = min(1, l.growth*acceleration)
}

func (l *law) setCeiling(ceiling float64) {
	l.ceiling = ceiling
	l.set(l.rate)
}
