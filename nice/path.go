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
	noiseFactor = 2.5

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
	calm                 int // how many delays have come since the last step with a queue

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
	var room [history]float64
	sorted := append(room[:0], values...)
	slices.Sort(sorted)
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (p *path) latest(n int) float64 { return median(p.delays[max(0, len(p.delays)-n):]) }

// noise returns how far one delay may be off; the median of n is nearer by √n. It goes by the median of changes, which a few
// outliers do not move.
func noise(changes []float64) float64 {
	const medianOfNormal = 0.6745 * 2.449 // of the size of a second difference, in standard deviations
	if len(changes) == 0 {
		return 0
	}
	return noiseFactor * median(changes) / medianOfNormal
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
	// On a noisy path the base takes more delays. One step that is low by chance would make all later ones look like a queue.
	calm := noise(p.calmChanges)
	enough := int(min(max(math.Pow(calm/defaultTarget.Seconds(), 2), baseSamples), history/2))
	n, forBase := min(p.fresh, history), max(min(p.fresh, history), enough)
	delay, lowest := p.latest(n), p.latest(forBase)
	if !p.known || lowest < p.base {
		p.base = lowest
	}
	p.known, p.fresh = p.known || len(p.delays) >= enough, 0

	baseError := calm / math.Sqrt(float64(forBase))
	target = cmp.Or(target, min(max(p.roundTrip()/2, leastTarget), defaultTarget))
	q := queueing{delay - p.base - baseError, target.Seconds() + calm/math.Sqrt(float64(n))}
	if p.calm += n; q.delay > q.threshold {
		p.calm, p.known = 0, len(p.delays) >= baseSamples // more delays would make this queue a part of the base
	}
	counted := n
	if len(p.calmChanges) == history {
		counted = min(n, max(0, p.calm-2)) // a change is of three delays
	}
	p.calmChanges = appendLatest(p.calmChanges, p.changes[max(0, len(p.changes)-counted):]...)

	p.followLevel(now, max(n, 2), lowest-p.base-baseError > q.threshold, lowest)
	return q
}

// followLevel raises the base delay to lowest once the delay has stayed high and level. It goes by the median of only n
// delays. At a low rate a median of more spans a whole sawtooth of a rival's queue, which would then look level.
func (p *path) followLevel(now time.Duration, n int, queued bool, lowest float64) {
	delay := p.latest(n)
	p.low, p.high = min(p.low, delay), max(p.high, delay)
	switch {
	case !queued || p.high-p.low > leastTarget.Seconds()+2*noise(p.changes)/math.Sqrt(float64(n)):
		p.low, p.high, p.levelSince = delay, delay, now
	case now-p.levelSince >= p.timeToAccept():
		p.base = lowest
	}
}

// timeToAccept returns how long the present level has to last to become the base delay.
func (p *path) timeToAccept() time.Duration {
	level := levelSteps * max(tick, p.roundTrip())
	if p.low-p.base <= (p.roundTrip() + bbrMargin).Seconds() {
		return max(level, bbrLevelTime)
	}
	return level
}
