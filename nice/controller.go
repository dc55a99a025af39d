package nice

import (
	"cmp"
	"slices"
	"time"
)

// silentTime is how long a queue is taken to last without any sample.
const silentTime = time.Second

// A sample is what one connection tells about the time since its last sample.
type sample struct {
	path            *path
	delay           time.Duration
	delivered       int64
	loss, receiving bool
}

// A controller turns samples into steps of the law. It has no clock, socket or lock.
type controller struct {
	law    law
	target time.Duration // zero for that of the path

	since    time.Duration // the time of the last step
	granted  int64         // by the limiter until then
	previous step

	own      path // of the caller's samples
	observed bool
	least    time.Duration // of those since the last step
}

// observe records a delay of the caller's. Of several in one step the least counts, since noise only adds to a delay.
func (c *controller) observe(delay time.Duration) {
	if !c.observed || delay < c.least {
		c.observed, c.least = true, delay
	}
}

// step applies the law if there is any sample, and returns how long to wait until the next step.
func (c *controller) step(now time.Duration, granted int64, samples []sample) time.Duration {
	fromKernel := len(samples) > 0
	if c.observed {
		samples, c.observed = append(samples, sample{path: &c.own, delay: c.least}), false
	}
	elapsed := (now - c.since).Seconds()
	s := step{elapsed: now - c.since, granted: float64(granted-c.granted) / elapsed}
	switch {
	case len(samples) > 0:
		c.summarise(&s, now, samples, fromKernel)
	case c.readsFromBuffer(s.elapsed):
		s.length, s.receiving = c.previous.length, true
		s.delivered = s.granted
	default:
		return minStep
	}
	c.law.apply(s)
	c.since, c.granted, c.previous = now, granted, s
	return s.length
}

// readsFromBuffer reports whether a step without a sample should count as one without a queue. A reader that gets bytes
// which arrived earlier causes no new round trip, so its rate would otherwise never rise.
func (c *controller) readsFromBuffer(silence time.Duration) bool {
	return c.previous.receiving && (!c.law.draining || silence >= silentTime)
}

// targetOf returns the target for a path. The caller's own delays may have a constant error, so their base tells nothing.
func (c *controller) targetOf(p *path) time.Duration {
	if p == &c.own {
		return cmp.Or(c.target, defaultTarget)
	}
	return cmp.Or(c.target, p.target())
}

// mostlyLossy reports whether the hosts with a loss have at least half of the bytes. A loss at fewer is on their own
// paths, and must not slow the others.
func mostlyLossy(samples []sample) bool {
	lossy := map[*path]bool{}
	for _, x := range samples {
		lossy[x.path] = lossy[x.path] || x.loss
	}
	var ofLossy, all int64
	for _, x := range samples {
		if all += x.delivered; lossy[x.path] {
			ofLossy += x.delivered
		}
	}
	return ofLossy > 0 && 2*ofLossy >= all
}

// summarise fills in what the samples tell about a step.
func (c *controller) summarise(s *step, now time.Duration, samples []sample, fromKernel bool) {
	elapsed := s.elapsed.Seconds()
	for i := range samples {
		x := &samples[i]
		x.delay = x.path.queueing(x.delay, now, c.targetOf(x.path))
		s.delivered += float64(x.delivered) / elapsed
		s.receiving = s.receiving || x.receiving
	}
	s.loss = mostlyLossy(samples)
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.delay, b.delay) })
	median := samples[len(samples)/2] // of two, the one with the queue
	s.queueing, s.target, s.length = median.delay, c.targetOf(median.path), minStep
	if fromKernel {
		// The kernel's count lacks the connections that have just closed, and any that are not watched.
		s.delivered = max(s.delivered, s.granted/2)
	} else {
		// A queue that grows by a tenth of the elapsed time was sent a tenth more than the link carried.
		s.delivered = c.previous.granted / max(0.5, 1+(s.queueing-c.previous.queueing).Seconds()/elapsed)
	}
	if median.path != &c.own {
		s.length = max(minStep, median.path.base)
	}
}
