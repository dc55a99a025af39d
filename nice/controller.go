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
	case c.previous.receiving && (c.law.capacity == 0 || s.elapsed >= silentTime):
		// The reader lives on its buffers, and no delay will be measured until it has made room in them.
		s.length, s.receiving = c.previous.length, true
		s.delivered = s.granted
	default:
		return minStep
	}
	c.law.apply(s)
	c.since, c.granted, c.previous = now, granted, s
	return s.length
}

// summarise fills in what the samples tell about a step.
func (c *controller) summarise(s *step, now time.Duration, samples []sample, fromKernel bool) {
	elapsed := s.elapsed.Seconds()
	for i := range samples {
		x := &samples[i]
		x.delay = x.path.queueing(x.delay, now, cmp.Or(c.target, x.path.target()))
		s.delivered += float64(x.delivered) / elapsed
		s.loss, s.receiving = s.loss || x.loss, s.receiving || x.receiving
	}
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.delay, b.delay) })
	median := samples[(len(samples)-1)/2]
	s.queueing, s.target, s.length = median.delay, cmp.Or(c.target, median.path.target()), minStep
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
