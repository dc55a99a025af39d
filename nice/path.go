package nice

import "time"

const (
	defaultTarget = 10 * time.Millisecond
	// leastTarget is above the noise of a receiver's round trips, which the kernel measures in whole milliseconds.
	leastTarget = 3 * time.Millisecond
	// levelTime is how long a delay has to stay level to count as a longer route. The queue of a flow that backs off at
	// a loss rises and falls within that time.
	levelTime = 3 * time.Second
	// BBR keeps a level queue of one base delay plus a few packets, for which bbrMargin allows, and empties it every ten
	// seconds. So a rise of that size has to last for bbrLevelTime.
	bbrMargin, bbrLevelTime = 15 * time.Millisecond, 12 * time.Second
)

// A path holds the base delay of one host, or of the caller's own samples. It has no clock, socket or lock.
type path struct {
	known bool
	base  time.Duration

	// The delay has been from low to high since levelSince, and above the target.
	low, high, levelSince time.Duration
}

// note lowers the base delay to one that was seen.
func (p *path) note(delay time.Duration) {
	if !p.known || delay < p.base {
		p.known, p.base = true, delay
	}
}

// queueing returns how much of a delay is spent in queues. The time now may count from any moment.
func (p *path) queueing(delay, now, target time.Duration) time.Duration {
	p.note(delay)
	p.low, p.high = min(p.low, delay), max(p.high, delay)
	switch {
	case delay-p.base <= target || p.high-p.low > max(target, defaultTarget):
		p.low, p.high, p.levelSince = delay, delay, now
	case now-p.levelSince >= p.timeToAccept():
		p.base = p.low
	}
	return delay - p.base
}

// timeToAccept returns how long the present level has to last to become the base delay.
func (p *path) timeToAccept() time.Duration {
	if p.low-p.base <= p.base+bbrMargin {
		return bbrLevelTime
	}
	return levelTime
}

// target returns the default for the path. BBR queues no more than one base delay, so on a short path it would never
// reach a target of 10 ms, and would itself give way.
func (p *path) target() time.Duration { return min(max(p.base/2, leastTarget), defaultTarget) }
