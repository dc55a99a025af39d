package nice

import (
	"cmp"
	"slices"
	"time"
)

const (
	// tick is how often delays are collected, and the shortest step.
	tick = 50 * time.Millisecond
	// silentTime is how long a queue is taken to last without any sample.
	silentTime = time.Second
)

// A sample is what one connection tells about the time since its last sample.
type sample struct {
	path      *path
	delay     time.Duration
	delivered int64
	receiving bool
}

// A controller turns samples into steps of the law. It has no clock, socket or lock.
type controller struct {
	law    law
	target time.Duration // zero for that of the path

	since    time.Duration // the time of the last step
	granted  int64         // by the limiter until then
	previous step
	sent     sendLog

	// What has come since the last step.
	paths              []*path
	delivered          int64
	watched, receiving bool

	own      path // of the caller's delays
	observed bool
	least    time.Duration // of those since the last tick
}

// observe records a delay of the caller's. Of several in one tick the least counts, since noise only adds to a delay.
func (c *controller) observe(delay time.Duration) {
	if !c.observed || delay < c.least {
		c.observed, c.least = true, delay
	}
}

// tick takes the samples of one tick, and applies the law if a step has passed.
func (c *controller) tick(now time.Duration, granted int64, samples []sample) {
	c.sent.add(now, granted)
	c.watched = c.watched || len(samples) > 0
	if c.observed {
		samples, c.observed = append(samples, sample{path: &c.own, delay: c.least}), false
	}
	for _, x := range samples {
		if x.path.add(x.delay); x.path.fresh == 1 {
			c.paths = append(c.paths, x.path)
		}
		c.delivered, c.receiving = c.delivered+x.delivered, c.receiving || x.receiving
	}
	elapsed := now - c.since
	s := step{granted: float64(granted-c.granted) / elapsed.Seconds()}
	switch {
	case elapsed < c.previous.length-tick/2:
		return
	case len(c.paths) > 0:
		c.summarise(&s, now)
	case c.readsFromBuffer(elapsed):
		s.length, s.receiving, s.delivered = c.previous.length, true, s.granted
	default:
		return
	}
	c.law.apply(s)
	c.since, c.granted, c.previous = now, granted, s
	c.paths, c.delivered, c.watched, c.receiving = nil, 0, false, false
}

// readsFromBuffer reports whether a step without a sample should count as one without a queue. A reader that gets bytes
// which arrived earlier causes no new round trip, so its rate would otherwise never rise.
func (c *controller) readsFromBuffer(silence time.Duration) bool {
	return c.previous.receiving && (c.law.draining == 0 || silence >= silentTime)
}

// summarise fills in what the samples tell about a step. It goes by the path of the median sample.
func (c *controller) summarise(s *step, now time.Duration) {
	type measured struct {
		queueing
		roundTrip time.Duration
	}
	var all []measured
	for _, p := range c.paths {
		samples, target := p.fresh, c.target
		if p == &c.own { // those may have a constant error, so a low base delay is no sign of a short path
			target = cmp.Or(target, defaultTarget)
		}
		m := measured{p.measure(now, target), p.roundTrip()}
		all = append(all, slices.Repeat([]measured{m}, samples)...)
	}
	slices.SortFunc(all, func(a, b measured) int { return cmp.Compare(a.delay-a.threshold, b.delay-b.threshold) })
	middle := all[len(all)/2] // of two, the one with the queue
	s.queueing, s.length, s.receiving = middle.queueing, max(tick, middle.roundTrip), c.receiving

	elapsed := (now - c.since).Seconds()
	if c.watched {
		// The kernel's count lacks the connections that have just closed, and any that are not watched.
		s.delivered = max(float64(c.delivered)/elapsed, s.granted/2)
	} else {
		// A delay that comes now is of a packet that was sent one round trip ago, and all before that has been delivered.
		base := middle.roundTrip.Seconds()
		s.delivered = max(0, c.sent.before(now, base+s.delay)-c.sent.before(c.since, base+c.previous.delay)) / elapsed
	}
}
