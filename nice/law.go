package nice

import (
	"math"
	"time"
)

const (
	minStep = 50 * time.Millisecond
	// firstRate is TCP's first window of ten segments on a path of 200 ms.
	firstRate = 72_000

	// A queue is emptied in drainSteps, by a cut of leastCut to mostCut of the delivered rate. The effect of a cut shows
	// only two steps later, so a faster law would swing.
	drainSteps        = 3
	leastCut, mostCut = 0.05, 0.5
	lossCut           = 0.3
	// returnPart of the capacity is where the rate goes on after a queue has been emptied. A receiver needs more room,
	// since shaping lets in a tenth more than the rate while its buffer fills.
	returnPart, receiversReturnPart = 0.97, 0.88
	// The rate then rests for restFactor steps for each that had a queue, up to mostRest. So the queue is empty for most
	// of the time, however late the queue from the last increase is seen.
	restFactor, mostRest = 3, 12

	// The first step after a cut adds firstGrowth × √rate bytes a second, which is 0.5% at 2.5 MB/s. The root lets the
	// slower of two limiters on one link gain on the faster.
	firstGrowth = 8
	// Each further step adds acceleration times the part that the last one did, until the rate doubles.
	acceleration = 1.3
	// Our own queue does not lower what the link delivers. So if that fell below deepFall of its peak, another flow or
	// a timeout was the cause. The rate then does not rest, and its first step adds regrowth.
	deepFall, regrowth = 0.6, 0.2
	// The peak is multiplied by peakMemory at each new queue. It is not dropped, since the queue of another flow may be
	// gone for a moment.
	peakMemory = 0.5
)

// A step is what was measured since the law was last applied. Rates are in bytes a second.
type step struct {
	queueing, target time.Duration
	length           time.Duration // that steps have at present
	elapsed          time.Duration // which is longer if no sample came in time
	granted          float64       // by the limiter
	delivered        float64       // by the link
	loss, receiving  bool
}

// A law computes the rate, as the package comment describes. It has no clock, socket or lock.
type law struct {
	floor, ceiling float64
	rate           float64

	// What was delivered, and in what time. Both lose half at each step, since one step may hold only a few packets.
	bytes, seconds float64

	draining bool    // the last step had a queue or a loss
	capacity float64 // what the link delivered then
	peak     float64 // what it delivered when that queue was first seen, or a part of an earlier peak
	rest     int     // steps until the rate grows again
	growth   float64 // the part of the rate that the next step adds
}

func newLaw(floor, ceiling float64) law {
	l := law{floor: floor, ceiling: ceiling, growth: 1}
	l.set(firstRate)
	return l
}

// set keeps the rate within its bounds. A ceiling below the floor wins.
func (l *law) set(rate float64) { l.rate = min(max(rate, l.floor), l.ceiling) }

func (l *law) apply(s step) {
	weight := min(s.elapsed, 2*s.length).Seconds() // an idle minute must not outweigh the next ten steps
	l.bytes, l.seconds = l.bytes/2+s.delivered*weight, l.seconds/2+weight
	switch {
	case s.loss || s.queueing > s.target:
		l.cut(s)
	case l.draining:
		l.resume(s)
	case l.rest > 0:
		l.rest--
	default:
		l.grow(s)
	}
}

func (l *law) cut(s step) {
	part := min(max(s.queueing.Seconds()/(drainSteps*s.length.Seconds()), leastCut), mostCut)
	delivered := l.bytes / l.seconds
	if !l.draining {
		l.rest, l.peak = 0, max(delivered, l.peak*peakMemory)
	}
	l.rest = min(l.rest+restFactor, mostRest)
	l.draining, l.capacity = true, delivered
	if s.loss {
		part = max(part, lossCut)
		// A short queue drops packets without adding delay. Without this, the rate would return to the one that overflowed it.
		l.capacity *= 1 - lossCut
	}
	l.set(min(l.rate*(1-leastCut), delivered*(1-part)))
}

func (l *law) resume(s step) {
	part := returnPart
	if s.receiving {
		part = receiversReturnPart
	}
	l.set(max(l.rate, part*l.capacity))
	l.growth = firstGrowth / math.Sqrt(l.rate)
	if l.capacity < deepFall*l.peak {
		l.rest, l.growth = 0, max(l.growth, regrowth)
	}
	l.draining = false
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
