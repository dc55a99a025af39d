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
	// of the time, however late a probe is seen.
	restFactor, mostRest = 3, 12

	// The first step after a cut adds firstGrowth × √rate bytes a second, which is 0.5% at 2.5 MB/s. The root lets the
	// slower of two limiters on one link gain on the faster.
	firstGrowth = 8
	// Each further step adds acceleration times the part that the last one did, until the rate doubles.
	acceleration = 1.3
	// Our own queue leaves the capacity as it was. One that took it below deepFall of that was another flow's, or ended
	// in a timeout. The rate then does not rest, and its first step adds regrowth.
	deepFall, regrowth = 0.6, 0.2
	// peakMemory of a peak is left after each queue, since the queue of another flow may be gone for a moment.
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

	capacity float64 // what the link delivered while the present queue lasted; zero if there is none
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
	l.bytes, l.seconds = l.bytes/2+s.delivered*s.elapsed.Seconds(), l.seconds/2+s.elapsed.Seconds()
	switch {
	case s.loss || s.queueing > s.target:
		l.cut(s)
	case l.capacity > 0:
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
	if l.capacity == 0 {
		l.rest, l.peak = 0, max(delivered, l.peak*peakMemory)
	}
	l.rest = min(l.rest+restFactor, mostRest)
	l.capacity = max(delivered, 1)
	if s.loss {
		part = max(part, lossCut)
		l.capacity *= 1 - lossCut // a short queue overflows without any delay, so nothing else would give way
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
	l.capacity = 0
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
