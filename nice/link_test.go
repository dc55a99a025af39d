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
)

// A link is a fluid model of a bottleneck with one queue. It advances a millisecond at a time.
type link struct {
	capacity          float64 // bytes a second
	roundTrip, buffer time.Duration
	jitter            time.Duration
	senders           []*sender

	now    time.Duration
	queued float64
	delays []time.Duration // the queueing delay in each millisecond
	random *rand.Rand
}

// A sender is steered by a controller, or is a rival that keeps a window of bytes under way.
type sender struct {
	controller *controller
	demand     float64 // the most bytes a second that it has to send
	observes   bool    // it reports delays as a caller of Observe does
	path       path
	due        time.Duration

	window, growth float64 // of a rival: bytes, and bytes a second
	stopped        bool

	queued, granted float64
	delivered       []float64 // in each millisecond
	lost            []bool
	reported        int // the milliseconds that its samples have covered
}

func newLink(capacity float64, roundTrip time.Duration) *link {
	return &link{capacity: capacity, roundTrip: roundTrip, buffer: 200 * ms, random: rand.New(rand.NewPCG(1, 1))}
}

func (l *link) add(s *sender) *sender {
	ticks := int(l.now / ms)
	s.delivered, s.lost, s.reported, s.due = make([]float64, ticks), make([]bool, ticks), ticks, l.now+minStep
	l.senders = append(l.senders, s)
	return s
}

func (l *link) addNice() *sender {
	s := l.add(&sender{controller: &controller{law: newLaw(defaultFloor, math.Inf(1)), since: l.now}, demand: math.Inf(1)})
	s.path.note(l.roundTrip + l.queueing()) // the handshake
	return s
}

// addLossBased adds a rival that fills the queue in a few seconds, and then gives up 30% of its window.
func (l *link) addLossBased() *sender {
	return l.add(&sender{window: l.capacity * (l.roundTrip + l.buffer/2).Seconds(), growth: l.capacity * 0.02})
}

func (l *link) queueing() time.Duration {
	return time.Duration(l.queued / l.capacity * float64(second))
}

func (l *link) runUntil(end time.Duration) {
	for ; l.now < end; l.now += ms {
		full := l.queueing() >= l.buffer
		for _, s := range l.senders {
			sent := l.rateOf(s, full) * ms.Seconds()
			s.granted += sent
			s.lost = append(s.lost, full && sent > 0 && l.random.Float64() < sent/1500)
			if !full {
				s.queued += sent
			}
		}
		l.deliver()
		for _, s := range l.senders {
			if s.controller != nil && l.now >= s.due {
				l.step(s)
			}
		}
	}
}

func (l *link) rateOf(s *sender, full bool) float64 {
	switch {
	case s.stopped:
		return 0
	case s.controller != nil:
		return min(s.controller.law.rate, s.demand)
	case full && s.growth > 0 && l.now >= s.due:
		s.window, s.due = 0.7*s.window, l.now+l.roundTrip+l.buffer
	}
	s.window += s.growth * ms.Seconds()
	return s.window / (l.roundTrip + l.queueing()).Seconds()
}

func (l *link) deliver() {
	l.queued = 0
	for _, s := range l.senders {
		l.queued += s.queued
	}
	part := min(1, l.capacity*ms.Seconds()/max(l.queued, 1e-9))
	for _, s := range l.senders {
		s.delivered = append(s.delivered, s.queued*part)
		s.queued *= 1 - part
	}
	l.queued *= 1 - part
	l.delays = append(l.delays, l.queueing())
}

// step gives a controller what has happened up to one round trip ago.
func (l *link) step(s *sender) {
	known := int((l.now - l.roundTrip) / ms)
	if known <= s.reported {
		return
	}
	delay := l.roundTrip + l.delays[known] + time.Duration(l.random.Int64N(int64(l.jitter)+1))
	samples := []sample{{
		path: &s.path, delay: delay,
		delivered: int64(sum(s.delivered[s.reported:known])), loss: slices.Contains(s.lost[s.reported:known], true),
	}}
	if s.reported = known; s.observes {
		s.controller.observe(delay)
		samples = nil
	}
	s.due = l.now + s.controller.step(l.now, int64(s.granted), samples)
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

// part returns how much of the link a sender had.
func (l *link) part(s *sender, from, to time.Duration) float64 {
	return sum(s.delivered[from/ms:to/ms]) / (l.capacity * (to - from).Seconds())
}

func (l *link) delay(percentile int, from, to time.Duration) time.Duration {
	delays := slices.Sorted(slices.Values(l.delays[from/ms : to/ms]))
	return delays[len(delays)*percentile/100]
}
