package nice

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// meetRival runs the senders alone for 12 s, beside a rival for 15 s, and alone again. Each check leaves out the five
// seconds after a change.
func meetRival(t *testing.T, l *link, addRival func() *sender, senders ...*sender) {
	t.Helper()
	l.runUntil(12 * second)
	rival := addRival()
	l.runUntil(27 * second)
	rival.stopped = true
	l.runUntil(34 * second)
	var alone, after float64
	for _, s := range senders {
		alone += l.part(s, 5*second, 12*second)
		after += l.part(s, 32*second, 34*second)
	}
	testkit.Within(t, "part of the link alone", alone, 0.85, 1.001)
	testkit.Within(t, "median delay alone", l.delay(50, 5*second, 12*second), 0, defaultTarget)
	testkit.Within(t, "the rival's part", l.part(rival, 17*second, 27*second), 0.9, 1.001)
	testkit.Within(t, "part of the link afterwards", after, 0.8, 1.001)
}

func TestItComesBackSoonAfterARival(t *testing.T) {
	testkit.Simulation(t)
	for _, capacity := range []float64{250_000, usualLink, 25_000_000} {
		for _, roundTrip := range []time.Duration{5 * ms, 25 * ms, 100 * ms} {
			t.Run(fmt.Sprint(capacity, roundTrip), func(t *testing.T) {
				l := newLink(capacity, roundTrip)
				meetRival(t, l, l.addLossBased, l.addNice())
			})
		}
	}
}

func TestObservedNoiseIsNoQueue(t *testing.T) {
	for _, deviation := range []time.Duration{3 * ms, 10 * ms} {
		for _, skewed := range []bool{false, true} {
			l := newLink(usualLink, 30*ms)
			l.jitter, l.skewed = deviation, skewed
			s := l.addNice()
			s.observes = true
			l.runUntil(5 * time.Minute)
			testkit.Within(t, "part of the link", l.part(s, 5*second, l.now), 0.7, 1.001)
		}
	}
}

func TestObservedDelaysOfALongPathMakeShortQueues(t *testing.T) {
	for _, roundTrip := range []time.Duration{140 * ms, 220 * ms, 330 * ms} {
		l := newLink(usualLink, roundTrip)
		l.buffer = 2 * second
		s := l.addNice()
		s.observes = true
		l.runUntil(2 * time.Minute)
		testkit.Within(t, "part of the link", l.part(s, 10*second, l.now), 0.7, 1.001)
		testkit.Within(t, "delay at p95", l.delay(95, 10*second, l.now), 0, 100*ms)
	}
}

func TestAnAbsurdDelayIsForgotten(t *testing.T) {
	for _, at := range []time.Duration{0, 10 * second} {
		for _, absurd := range []time.Duration{math.MinInt64, 0, math.MaxInt64} {
			l := newLink(usualLink, 25*ms)
			s := l.addNice()
			s.observes = true
			l.runUntil(at)
			s.controller.observe(absurd)
			s.controller.tick(l.now+1, int64(s.granted), nil)
			l.runUntil(12 * second)
			testkit.Within(t, "part of the link just after it", l.part(s, 10*second, 12*second), 0.7, 1.001)
			rival := l.addLossBased()
			l.runUntil(25 * second)
			testkit.Within(t, "the rival's part", l.part(rival, 17*second, l.now), 0.9, 1.001)
		}
	}
}

func TestTheLevelQueueOfBBRIsNoLongerRoute(t *testing.T) {
	for base, queue := range map[time.Duration]time.Duration{5 * ms: 14 * ms, 40 * ms: 40 * ms} {
		var p path
		measure := func(delay, now time.Duration) time.Duration {
			p.add(delay)
			return time.Duration(p.measure(now, 0).delay * float64(second)).Round(ms)
		}
		for now := time.Duration(0); now < time.Minute; now += tick {
			want := queue
			if now%(10*second) < 250*ms { // it measures the base delay
				want = 0
			}
			testkit.Near(t, "queueing", measure(base+want, now), want, 0)
		}
		for now := time.Minute; now < time.Minute+13*second; now += tick {
			measure(base+queue, now)
		}
		testkit.Near(t, "base delay after a rise that stays", p.roundTrip(), base+queue, 1e-6)
	}
}

// calmPath returns a path that has measured its base delay.
func calmPath(base time.Duration) *path {
	p := new(path)
	for range 2 * history {
		p.add(base)
		p.measure(0, 0)
	}
	return p
}

func TestAReceiverThatHearsNothingTriesAgain(t *testing.T) {
	c, p := controller{law: newLaw(defaultFloor, math.Inf(1))}, calmPath(25*ms)
	var granted int64
	run := func(from, to time.Duration, samples ...sample) {
		for now := from + tick; now <= to; now += tick {
			granted += int64(c.law.rate * tick.Seconds())
			c.tick(now, granted, slices.Clone(samples))
		}
	}
	run(0, second, sample{path: p, delay: 200 * ms, delivered: 1, receiving: true})
	run(second, 1900*ms)
	testkit.Near(t, "rate while the queue may still be there", c.law.rate, defaultFloor, 0)
	run(1900*ms, 3*second)
	testkit.Within(t, "rate after that", c.law.rate, 5*defaultFloor, math.Inf(1))
}

func TestSeveralConnectionsAreJudgedByTheirMedian(t *testing.T) {
	for name, c := range map[string]struct {
		queueing []time.Duration
		cut      bool
	}{
		"one far queue":          {[]time.Duration{0, 100 * ms, 0}, false},
		"one of two is local":    {[]time.Duration{0, 50 * ms}, true},
		"one base that is wrong": {[]time.Duration{50 * ms, 0, 50 * ms}, true},
	} {
		ctl := controller{law: newLaw(defaultFloor, math.Inf(1))}
		var samples []sample
		for i, q := range c.queueing {
			base := time.Duration(1+i) * 40 * ms
			samples = append(samples, sample{path: calmPath(base), delay: base + q, delivered: 1200})
		}
		ctl.tick(tick, 3600, samples)
		if cut := ctl.law.rate < firstRate; cut != c.cut {
			t.Errorf("%s: the rate went from %d to %.0f", name, firstRate, ctl.law.rate)
		}
	}
}

func TestBytesThatNoWatchSawStillCount(t *testing.T) {
	c := controller{law: newLaw(defaultFloor, math.Inf(1))}
	c.tick(tick, firstRate/20, []sample{{path: calmPath(25 * ms), delay: 37 * ms, delivered: 1}})
	testkit.Within(t, "rate", c.law.rate, 0.4*firstRate, 0.5*firstRate)
}

func TestAnIdleTimeDoesNotDeepenTheNextCut(t *testing.T) {
	l := newLaw(defaultFloor, 1e6)
	calm := step{queueing: queueing{0, 0.01}, length: tick, granted: 1e6, delivered: 1e6}
	idle, queued := step{queueing: calm.queueing, length: tick}, calm
	queued.delay = 0.012
	for _, s := range append(slices.Repeat([]step{calm}, 20), idle, calm, calm, queued) {
		l.apply(s)
	}
	testkit.Within(t, "rate", l.rate, 750_000, 950_000)
}

func TestItGivesWayToARivalThatQueuesOneShortRoundTrip(t *testing.T) {
	l := newLink(usualLink, 5*ms)
	s := l.addNice()
	l.runUntil(5 * second)
	rival := l.add(&sender{window: 2 * usualLink * l.roundTrip.Seconds()})
	l.runUntil(8 * second)
	testkit.Within(t, "the rival's part", l.part(rival, 7*second, 8*second), 0.9, 1.001)
	testkit.Within(t, "part of the link before", l.part(s, 2*second, 5*second), 0.85, 1.001)
}

func TestAShortPathAllowsForNoise(t *testing.T) {
	l := newLink(usualLink, ms)
	l.jitter = ms / 2
	s := l.addNice()
	l.runUntil(10 * second)
	testkit.Within(t, "part of the link", l.part(s, 5*second, 10*second), 0.85, 1.001)
}

// The kernel times a receiver's round trip in whole milliseconds, and one call's packets queue for about as long.
func TestAMillisecondIsNoQueueOnALocalNetwork(t *testing.T) {
	var p path
	for range 20 {
		p.add(200 * time.Microsecond)
	}
	p.measure(0, 0)
	p.add(2 * ms)
	q := p.measure(tick, 0)
	testkit.Within(t, "the queueing delay", q.delay, 0.001, q.threshold)
}

func TestTwoOnOneLinkComeCloser(t *testing.T) {
	testkit.Simulation(t)
	l := newLink(usualLink, 25*ms)
	first := l.addNice()
	l.runUntil(2 * second)
	late := l.addNice()
	meetRival(t, l, l.addLossBased, first, late)

	l = newLink(usualLink, 25*ms)
	first = l.addNice()
	l.runUntil(5 * second)
	late = l.addNice()
	late.controller.law.growth = 0.01 // as if it had just been cut
	l.runUntil(60 * second)
	testkit.Within(t, "the part of the slower", min(l.part(first, 50*second, 60*second), l.part(late, 50*second, 60*second)), 0.3, 0.5)
}

func TestAStartIntoAFullQueueGivesWay(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	rival := l.addLossBased()
	l.runUntil(4500 * ms)
	testkit.Within(t, "queue at the start", l.queueing(), 180*ms, 200*ms)
	s := l.addNice()
	l.runUntil(20 * second)
	rival.stopped = true
	l.runUntil(27 * second)
	testkit.Within(t, "the rival's part", l.part(rival, 5*second, 20*second), 0.9, 1.001)
	testkit.Within(t, "part of the link afterwards", l.part(s, 25*second, 27*second), 0.8, 1.001)
	testkit.Within(t, "median delay afterwards", l.delay(50, 25*second, 27*second), 0, 5*ms)
}

func TestALongerRouteIsLearned(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	l.runUntil(5 * second)
	l.roundTrip += 50 * ms
	l.runUntil(20 * second)
	testkit.Within(t, "part of the link", l.part(s, 13*second, 20*second), 0.85, 1.001)
	testkit.Within(t, "median delay", l.delay(50, 13*second, 20*second), 0, 5*ms)
}

func TestALongerRouteIsLearnedOnALinkWithMuchJitter(t *testing.T) {
	l := newLink(usualLink, 30*ms)
	l.jitter = 6 * ms
	s := l.addNice()
	l.runUntil(5 * second)
	l.roundTrip += 70 * ms
	l.runUntil(25 * second)
	testkit.Within(t, "part of the link", l.part(s, 18*second, 25*second), 0.85, 1.001)
}

func TestAConstantErrorInObservedDelaysChangesNothing(t *testing.T) {
	rateWith := func(offset time.Duration) float64 {
		c := controller{law: newLaw(defaultFloor, 1e6)}
		var granted int64
		for i := range time.Duration(200) {
			granted += int64(c.law.rate * tick.Seconds())
			c.observe(offset + 40*ms + i%2*5*ms)
			c.tick((i+1)*tick, granted, nil)
		}
		return c.law.rate
	}
	for _, offset := range []time.Duration{0, -second, -39 * ms, time.Hour} {
		testkit.Near(t, fmt.Sprint("rate with an error of ", offset), rateWith(offset), 1e6, 0)
	}
}

func TestALinkThatBecomesFasterIsFound(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	l.runUntil(5 * second)
	l.capacity *= 10
	l.runUntil(10 * second)
	testkit.Within(t, "part of the link", l.part(s, 8*second, 10*second), 0.85, 1.001)
}

func TestARateThatIsNotUsedDoesNotGrow(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	s.demand = usualLink / 5
	l.runUntil(20 * second)
	testkit.Near(t, "part of the link", l.part(s, 2*second, 20*second), 0.2, 0.01)
	testkit.Near(t, "rate", s.controller.law.rate, 2*s.demand, 0.05)
}

func TestAProbeQueuesLittleAndSeldom(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	l.addNice()
	l.runUntil(30 * second)
	testkit.Within(t, "median delay", l.delay(50, 5*second, 30*second), 0, 2*ms)
	testkit.Within(t, "longest delay", l.delay(99, 5*second, 30*second), 10*ms, 35*ms)
}

func TestTheRateStaysWithinItsBounds(t *testing.T) {
	rates := rapid.SampledFrom([]float64{1, 1000, 1e6, 1e12, math.MaxInt64})
	limitertest.Check(t, func(rt *rapid.T) {
		floor, ceiling := rates.Draw(rt, "floor"), rates.Draw(rt, "ceiling")
		c, p := controller{law: newLaw(floor, ceiling)}, new(path)
		var now time.Duration
		var granted int64
		for range rapid.IntRange(1, 200).Draw(rt, "steps") {
			now += time.Duration(rapid.Int64Range(int64(tick), int64(time.Hour)).Draw(rt, "elapsed"))
			granted += rapid.Int64Range(-1e6, 1e12).Draw(rt, "granted") // refunds can outweigh grants
			delay := time.Duration(rapid.Int64().Draw(rt, "delay"))
			var samples []sample
			switch rapid.IntRange(0, 3).Draw(rt, "event") {
			case 0:
				c.observe(delay)
			case 1:
				ceiling = rates.Draw(rt, "new ceiling")
				c.law.setCeiling(ceiling)
			default:
				samples = []sample{{
					path: p, delay: delay.Abs() % time.Minute, delivered: rapid.Int64Range(1, 1e12).Draw(rt, "delivered"),
					receiving: rapid.Bool().Draw(rt, "receiving"),
				}}
			}
			c.tick(now, granted, samples)
			if r := c.law.rate; !(r >= min(floor, ceiling) && r <= ceiling) { // NaN must fail
				rt.Fatalf("the rate is %v", r)
			}
		}
	})
}

// Wi-Fi stalls like this when it scans for other networks.
func TestAShortStallCostsLittle(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	for l.runUntil(5 * second); l.now < time.Minute; l.runUntil(l.now + 2*second) {
		l.stalled = true
		l.runUntil(l.now + 100*ms)
		l.stalled = false
	}
	testkit.Within(t, "part of the link", l.part(s, 5*second, time.Minute), 0.82, 1.001)
}

func TestTheRateReturnsAndRestsAfterAQueue(t *testing.T) {
	for receiving, want := range map[bool]float64{false: 1e6, true: 880_000} {
		l := newLaw(defaultFloor, math.Inf(1))
		l.rate = 1e6
		s := step{queueing: queueing{0.06, 0.01}, length: tick, granted: 1e6, delivered: 1e6, receiving: receiving}
		l.apply(s)
		testkit.Near(t, "rate for a queue of 60 ms in three steps of 50", l.rate, 1e6/1.4, 1e-9)
		l.apply(s)
		s.delay = 0
		for range 1 + 8 {
			l.apply(s)
		}
		testkit.Near(t, "rate at the end of the rest", l.rate, want, 1e-9)
		l.apply(s)
		testkit.Within(t, "rate one step later", l.rate, 1.005*want, 1.01*want)
	}
}

func TestAQueueOfOneStepChangesNothingUnlessItComesBack(t *testing.T) {
	l := newLaw(defaultFloor, math.Inf(1))
	run := func(delays ...float64) {
		for _, delay := range delays {
			l.apply(step{queueing: queueing{delay, 0.01}, length: tick, granted: l.rate, delivered: min(l.rate, 1e6)})
		}
	}
	run(0, 0, 0, 1, 0, 0)
	testkit.Near(t, "rate after four doublings", l.rate, 16*firstRate, 1e-9)
	run(0.06, 0, 0)
	testkit.Within(t, "rate after a second queue", l.rate, 0, 1e6)
}

// During a timeout nothing is delivered, and at its end all that waited behind the lost packet comes at once.
func TestATimeoutLeavesTheRateNearWhereItWas(t *testing.T) {
	for last, want := range map[float64]float64{0: 930_000, 20e6: 1e6} {
		l := newLaw(defaultFloor, math.Inf(1))
		l.rate = 1e6
		for _, s := range []struct{ delay, delivered float64 }{{0.02, 1e6}, {0.02, last}, {0, 1e6}} {
			l.apply(step{queueing: queueing{s.delay, 0.01}, length: tick, granted: l.rate, delivered: s.delivered})
		}
		testkit.Near(t, fmt.Sprint("rate after a step that delivered ", last), l.rate, want, 1e-9)
	}
}

func TestOneLowStepOfANoisyPathIsNotItsBase(t *testing.T) {
	var p path
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 200 {
		if p.add(300*ms + time.Duration(random.NormFloat64()*float64(40*ms))); i >= 194 {
			p.delays[len(p.delays)-1] = 0.18
		}
		p.measure(0, 0)
	}
	testkit.Near(t, "base delay", p.roundTrip(), 300*ms, 0.12)
}

func TestAQueueThatComesAndGoesIsNoNoise(t *testing.T) {
	p := calmPath(30 * ms)
	for i := range 300 { // a receiver at the floor can time only some of its windows
		p.add(30*ms + time.Duration(i%2)*200*ms)
		p.measure(0, 0)
	}
	testkit.Near(t, "noise", noise(p.calmChanges), 0, 0)
}

func TestTheSawtoothOfAShortQueueIsNoLongerRoute(t *testing.T) {
	l := newLink(20e6, 5*ms)
	l.buffer, l.jitter = 51*ms, ms/3
	l.addNice()
	l.runUntil(20 * second)
	rival := l.addLossBased()
	l.runUntil(time.Minute)
	testkit.Within(t, "the rival's part", l.part(rival, 25*second, l.now), 0.95, 1.001)
}

func TestADelayBetweenTwoClocksIsNoRoundTrip(t *testing.T) {
	for base, want := range map[time.Duration]time.Duration{300 * ms: 300 * ms, -second: 0, time.Hour: 0} {
		testkit.Near(t, "round trip", calmPath(base).roundTrip(), want, 1e-6)
	}
}

func TestTheBurstsOfARivalAreNoNoise(t *testing.T) {
	p, random := calmPath(5*ms), rand.New(rand.NewPCG(1, 1))
	for now := time.Duration(0); now < 10*second; now += tick {
		p.add(5*ms + time.Duration(1+random.IntN(3))*6*ms) // whole packets on a slow link
		if q := p.measure(now, 0); q.delay <= q.threshold {
			t.Fatalf("after %v it sees no queue: %+v", now, q)
		}
	}
}

func TestNoiseThatBeginsLaterIsLearned(t *testing.T) {
	l := newLink(usualLink, 30*ms)
	s := l.addNice()
	s.observes = true
	l.runUntil(10 * second)
	l.roundTrip, l.jitter, l.skewed = 45*ms, 15*ms, true
	l.runUntil(3 * time.Minute)
	testkit.Within(t, "part of the link", l.part(s, 30*second, l.now), 0.7, 1.001)
}
