package nice

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// history is how many delays a path keeps, from which it measures its noise.
	history = 64
	// baseSamples is the least number of delays whose median can become the base delay, so that no single one does.
	baseSamples = 5
	// longestPath tells a round trip from a delay between two clocks that disagree.
	longestPath = 2 * time.Second

	// The threshold is half of the base delay within these bounds, plus the noise. BBR queues no more than one base delay,
	// so on a short path it would never reach a fixed threshold, and would itself give way.
	leastTarget, defaultTarget = 3 * time.Millisecond, 10 * time.Millisecond
	// noiseFactor is how many standard errors a median may be off. The base delay is the lowest of many, so it is off too.
	noiseFactor = 3

	// levelSteps is how long a delay has to stay level to count as a longer route. The queue of a flow that backs off at
	// a loss rises and falls within that time.
	levelSteps = 60
	// BBR keeps a level queue of one base delay plus a few packets, for which bbrMargin allows, and empties it every ten
	// seconds. So a rise of that size has to last for bbrLevelTime.
	bbrMargin, bbrLevelTime = 15 * time.Millisecond, 12 * time.Second
)

// A path turns the delays to one host, or the caller's own, into a queueing delay. Delays are in seconds, since the
// difference of two absurd ones could overflow a Duration. It has no clock, socket or lock.
type path struct {
	delays []float64 // the latest is last
	fresh  int       // how many came since the last step
	// changes holds the size of the second difference at each delay, which a queue that grows or drains at a steady pace does
	// not change. calmChanges leaves out the steps with a queue, since the bursts of a rival are no noise of the path.
	changes, calmChanges []float64

	known bool
	base  float64 // the lowest median

	// The delay has been from low to high since levelSince, and above the threshold.
	low, high  float64
	levelSince time.Duration
}

func (p *path) add(delay time.Duration) {
	p.delays, p.fresh = appendLatest(p.delays, delay.Seconds()), p.fresh+1
	if last := p.delays[max(0, len(p.delays)-3):]; len(last) == 3 {
		p.changes = appendLatest(p.changes, math.Abs(last[0]-2*last[1]+last[2]))
	}
}

func appendLatest(values []float64, more ...float64) []float64 {
	values = append(values, more...)
	return slices.Delete(values, 0, max(0, len(values)-history))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (p *path) latest(n int) float64 { return median(p.delays[max(0, len(p.delays)-n):]) }

// noise returns how far the median of n delays may be off. It goes by the median of changes, which a few outliers do not move.
func noise(changes []float64, n int) float64 {
	const medianOfNormal = 0.6745 * 2.449 // of the size of a second difference, in standard deviations
	if len(changes) == 0 {
		return 0
	}
	return noiseFactor * median(changes) / medianOfNormal / math.Sqrt(float64(n))
}

// roundTrip returns the base delay, or zero if that is no round trip.
func (p *path) roundTrip() time.Duration {
	if p.base < 0 || p.base > longestPath.Seconds() {
		return 0
	}
	return time.Duration(p.base * float64(time.Second))
}

// A queueing is what a path has measured in one step, in seconds.
type queueing struct{ delay, threshold float64 }

// measure ends a step. A target of zero is that of the path. The time now may count from any moment.
func (p *path) measure(now, target time.Duration) queueing {
	n, forBase := min(p.fresh, history), min(max(p.fresh, baseSamples), history)
	delay, lowest := p.latest(n), p.latest(forBase)
	if !p.known || lowest < p.base {
		p.base = lowest
	}
	p.known, p.fresh = len(p.delays) >= baseSamples, 0

	baseError := noise(p.calmChanges, forBase)
	target = cmp.Or(target, min(max(p.roundTrip()/2, leastTarget), defaultTarget))
	q := queueing{delay - p.base - baseError, target.Seconds() + noise(p.calmChanges, n)}
	if q.delay <= q.threshold || len(p.calmChanges) < history {
		p.calmChanges = appendLatest(p.calmChanges, p.changes[max(0, len(p.changes)-n):]...)
	}

	p.low, p.high = min(p.low, lowest), max(p.high, lowest)
	switch {
	case lowest-p.base-baseError <= q.threshold || p.high-p.low > leastTarget.Seconds()+2*noise(p.changes, forBase):
		p.low, p.high, p.levelSince = lowest, lowest, now
	case now-p.levelSince >= p.timeToAccept():
		p.base = p.low
	}
	return q
}

// timeToAccept returns how long the present level has to last to become the base delay.
func (p *path) timeToAccept() time.Duration {
	level := levelSteps * max(tick, p.roundTrip())
	if p.low-p.base <= (p.roundTrip() + bbrMargin).Seconds() {
		return max(level, bbrLevelTime)
	}
	return level
}
