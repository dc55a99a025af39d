package nice

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	ms, second = time.Millisecond, time.Second
	usualLink  = 2_500_000
	packet     = 1448
	// slice is how far the link advances at a time.
	slice = 5 * ms
)

// A link is a fluid model of a bottleneck with one queue.
type link struct {
	capacity          float64 // bytes a second
	roundTrip, buffer time.Duration
	jitter            time.Duration // the standard deviation of one packet's delay
	skewed            bool          // the jitter is exponential, and not normal
	loss              float64       // the part of the packets that is lost at random
	stalled           bool          // it carries nothing
	senders           []*sender

	now     time.Duration
	queued  float64
	delays  []time.Duration // the queueing delay in each slice
	carried []float64       // what the link could carry in each slice
	random  *rand.Rand
}

// A sender is steered by a controller, or is a rival that keeps a window of bytes under way.
type sender struct {
	controller *controller
	demand     float64 // the most bytes a second that it has to send
	observes   bool    // it reports the delay of one packet in each tick, as a caller of Observe does
	receives   bool    // it is at the far end, and steers the sender by its window
	path       path
	due        time.Duration

	window, growth float64 // of a rival: bytes, and bytes a second
	stopped        bool

	queued, granted float64
	unread          float64   // of a receiver
	delivered       []float64 // in each slice
	reported        int       // the slices that its samples have covered
}

func newLink(capacity float64, roundTrip time.Duration) *link {
	return &link{capacity: capacity, roundTrip: roundTrip, buffer: 200 * ms, random: rand.New(rand.NewPCG(1, 1))}
}

func (l *link) add(s *sender) *sender {
	s.delivered, s.reported, s.due = make([]float64, len(l.delays)), len(l.delays), l.now+tick
	l.senders = append(l.senders, s)
	return s
}

func (l *link) addNice() *sender {
	return l.add(&sender{controller: &controller{law: newLaw(defaultFloor, math.Inf(1)), since: l.now}, demand: math.Inf(1)})
}

// addLossBased adds a rival whose window grows by 20 ms of the link in each second. It gives up 30% when the queue is full,
// and pays no heed to random loss, which would otherwise keep it from the link whatever nice did.
func (l *link) addLossBased() *sender {
	return l.add(&sender{window: l.capacity * (l.roundTrip + l.buffer/2).Seconds(), growth: l.capacity * 0.02})
}

func (l *link) queueing() time.Duration {
	return time.Duration(l.queued / l.capacity * float64(second))
}

func (l *link) runUntil(end time.Duration) {
	offered := make([]float64, len(l.senders))
	for ; l.now < end; l.now += slice {
		room := l.capacity*(l.buffer+slice).Seconds() - l.queued
		for i, s := range l.senders {
			offered[i] = l.rateOf(s) * slice.Seconds()
		}
		fits := min(1, max(0, room)/max(sum(offered), 1e-9))
		for i, s := range l.senders {
			// What does not fit is sent again, so TCP takes that much less from the limiter.
			s.queued += offered[i] * fits
			granted := offered[i] * fits * (1 - l.loss)
			if s.receives {
				granted = min(s.unread, s.controller.law.rate*slice.Seconds())
				s.unread -= granted
			}
			s.granted += granted
			if fits < 1 && s.growth > 0 && l.now >= s.due {
				s.window, s.due = 0.7*s.window, l.now+l.roundTrip+l.buffer
			}
		}
		l.deliver()
		for _, s := range l.senders {
			if s.controller != nil && l.now >= s.due {
				l.report(s)
			}
		}
	}
}

func (l *link) rateOf(s *sender) float64 {
	switch {
	case s.stopped:
		return 0
	case s.receives: // shaping offers a window for a tenth more than the rate, as far as the buffer has room
		product := s.controller.law.rate * (l.roundTrip + 5*ms).Seconds()
		return max(0, min(1.1*product, 3.6*product-s.unread)) / (l.roundTrip + l.queueing()).Seconds() / (1 - l.loss)
	case s.controller != nil:
		return min(s.controller.law.rate, s.demand) / (1 - l.loss)
	}
	s.window += s.growth * slice.Seconds()
	return s.window / (l.roundTrip + l.queueing()).Seconds()
}

func (l *link) deliver() {
	l.queued = 0
	for _, s := range l.senders {
		l.queued += s.queued
	}
	part := min(1, l.capacity*slice.Seconds()/max(l.queued, 1e-9))
	if l.stalled {
		part = 0
	}
	for _, s := range l.senders {
		s.delivered = append(s.delivered, s.queued*part*(1-l.loss))
		s.unread += s.delivered[len(s.delivered)-1]
		s.queued *= 1 - part
	}
	l.queued *= 1 - part
	l.delays, l.carried = append(l.delays, l.queueing()), append(l.carried, l.capacity*slice.Seconds())
}

// report tells a controller about the packets that left the queue one round trip ago.
func (l *link) report(s *sender) {
	s.due = l.now + tick
	var samples []sample
	if known := int((l.now - l.roundTrip) / slice); known > s.reported {
		delivered := sum(s.delivered[s.reported:known])
		// Those packets waited for the queue that they found, and not for the one that they left.
		found := known
		for found > 0 && time.Duration(known-found)*slice < l.delays[found] {
			found--
		}
		delay := l.roundTrip + l.delays[found]
		if s.receives { // the last eighth of a window is not timed
			delay = max(l.roundTrip, delay*7/8)
		}
		switch {
		case s.observes && l.random.Float64() >= l.loss:
			s.controller.observe(delay + l.noise(1))
			s.reported = known
		case !s.observes && delivered >= packet:
			samples = []sample{{path: &s.path, delay: delay + l.noise(min(int(delivered/packet), 4)), delivered: int64(delivered), receiving: s.receives}}
			s.reported = known
		}
	}
	s.controller.tick(l.now, int64(s.granted), samples)
}

// noise returns the mean jitter of n packets. The kernel averages more than four, but neighbours share much of their delay.
func (l *link) noise(n int) time.Duration {
	var total float64
	for range n {
		if l.skewed {
			total += l.random.ExpFloat64() - 1
		} else {
			total += l.random.NormFloat64()
		}
	}
	return time.Duration(total / float64(n) * float64(l.jitter))
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

// part returns how much of the link a sender had.
func (l *link) part(s *sender, from, to time.Duration) float64 {
	return sum(s.delivered[from/slice:to/slice]) / sum(l.carried[from/slice:to/slice])
}

func (l *link) delay(percentile int, from, to time.Duration) time.Duration {
	delays := slices.Sorted(slices.Values(l.delays[from/slice : to/slice]))
	return delays[len(delays)*percentile/100]
}
