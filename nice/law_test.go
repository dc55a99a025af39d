package nice

import (
	"fmt"
	"math"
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

func TestItTakesWhatIsSpareAndGivesWay(t *testing.T) {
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

func TestItGivesWayToARivalThatQueuesOneShortRoundTrip(t *testing.T) {
	l := newLink(usualLink, 5*ms)
	s := l.addNice()
	l.runUntil(5 * second)
	rival := l.add(&sender{window: 2 * usualLink * l.roundTrip.Seconds()})
	l.runUntil(8 * second)
	testkit.Within(t, "the rival's part", l.part(rival, 7*second, 8*second), 0.9, 1.001)
	testkit.Within(t, "part of the link before", l.part(s, 2*second, 5*second), 0.85, 1.001)
}

func TestObservedDelaysSteerAsWell(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	s.observes = true
	meetRival(t, l, l.addLossBased, s)
}

func TestAQueueThatGrowsTellsWhatTheLinkDelivered(t *testing.T) {
	c := controller{law: newLaw(defaultFloor, math.Inf(1))}
	for i, delay := range []time.Duration{25 * ms, 25 * ms, 50 * ms} { // it grows by half of the step
		c.observe(delay)
		c.step(time.Duration(i+1)*minStep, int64(i+1)*75_000, nil)
	}
	testkit.Near(t, "delivered of 1.5 MB/s", c.previous.delivered, 1e6, 1e-9)
}

func TestJitterCostsLittle(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	l.jitter = 5 * ms
	meetRival(t, l, l.addLossBased, l.addNice())
}

func TestAShortPathAllowsForNoise(t *testing.T) {
	l := newLink(usualLink, ms)
	l.jitter = 2 * ms
	s := l.addNice()
	l.runUntil(10 * second)
	testkit.Within(t, "part of the link", l.part(s, 5*second, 10*second), 0.85, 1.001)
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
	l.jitter = 20 * ms
	s := l.addNice()
	s.controller.target = 40 * ms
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
			granted += int64(c.law.rate * minStep.Seconds())
			c.observe(offset + 40*ms + i%2*5*ms)
			c.step((i+1)*minStep, granted, nil)
		}
		return c.law.rate
	}
	for _, offset := range []time.Duration{0, -second, -39 * ms, time.Hour} {
		testkit.Near(t, fmt.Sprint("rate with an error of ", offset), rateWith(offset), 1e6, 0)
	}
}

func TestAnIdleTimeDoesNotDeepenTheNextCut(t *testing.T) {
	l := newLaw(defaultFloor, 1e6)
	calm := step{target: 10 * ms, length: minStep, elapsed: minStep, granted: 1e6, delivered: 1e6}
	idle, queued := step{target: 10 * ms, length: minStep, elapsed: time.Minute}, calm
	queued.queueing = 12 * ms
	for _, s := range append(slices.Repeat([]step{calm}, 20), idle, calm, calm, queued) {
		l.apply(s)
	}
	testkit.Within(t, "rate", l.rate, 750_000, 950_000)
}

func TestALossCountsIfItsHostsHaveHalfOfTheTraffic(t *testing.T) {
	a, b := new(path), new(path)
	for name, c := range map[string]struct {
		samples []sample
		want    bool
	}{
		"a small host":                 {[]sample{{path: a, delivered: 10, loss: true}, {path: b, delivered: 11}}, false},
		"a large host":                 {[]sample{{path: a, delivered: 10, loss: true}, {path: b, delivered: 10}}, true},
		"one connection of many to it": {[]sample{{path: a, delivered: 1, loss: true}, {path: a, delivered: 100}}, true},
		"observed delays":              {[]sample{{path: a}}, false},
	} {
		ctl := controller{law: newLaw(defaultFloor, math.Inf(1))}
		if ctl.step(minStep, 3600, c.samples); ctl.previous.loss != c.want {
			t.Errorf("%s: loss is %v", name, ctl.previous.loss)
		}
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

func TestOneStepOfCongestion(t *testing.T) {
	for name, c := range map[string]struct {
		queueing       time.Duration
		loss           bool
		delivered      float64
		rate, returned float64
	}{
		"a queue is emptied in three steps":  {30 * ms, false, 1e6, 800_000, 970_000},
		"a long one by half of the rate":     {second, false, 1e6, 500_000, 970_000},
		"a loss":                             {0, true, 1e6, 700_000, 700_000},
		"a step that had few packets counts": {30 * ms, false, 5e5, 600_000, 727_500},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLaw(defaultFloor, 1e6)
			calm := step{target: 10 * ms, length: minStep, elapsed: minStep, granted: 1e6, delivered: 1e6}
			for range 30 {
				l.apply(calm)
			}
			s := calm
			s.queueing, s.loss, s.delivered = c.queueing, c.loss, c.delivered
			l.apply(s)
			testkit.Near(t, "rate", l.rate, c.rate, 1e-6)
			l.apply(calm)
			testkit.Near(t, "rate once it is over", l.rate, c.returned, 1e-6)
		})
	}
}

func TestAStepLastsARoundTrip(t *testing.T) {
	c, p := controller{law: newLaw(defaultFloor, math.Inf(1))}, new(path)
	testkit.Near(t, "step", c.step(minStep, 1, []sample{{path: p, delay: 200 * ms, delivered: 1}}), 200*ms, 0)
}

func TestASmallQueueThatStaysIsNoLongerRoute(t *testing.T) {
	var p path
	p.note(25 * ms)
	for now := time.Duration(0); now < time.Minute; now += minStep {
		testkit.Near(t, "queueing", p.queueing(33*ms, now, p.target()), 8*ms, 0)
	}
}

func TestTheLevelQueueOfBBRIsNoLongerRoute(t *testing.T) {
	for base, queue := range map[time.Duration]time.Duration{5 * ms: 14 * ms, 100 * ms: 100 * ms} {
		var p path
		for now := time.Duration(0); now < time.Minute; now += minStep {
			want := queue
			if now%(10*second) < 200*ms { // it measures the base delay
				want = 0
			}
			testkit.Near(t, "queueing", p.queueing(base+want, now, p.target()), want, 0)
		}
		for now := time.Minute; now < time.Minute+13*second; now += minStep {
			p.queueing(base+queue, now, p.target())
		}
		testkit.Near(t, "base delay after a rise that stays", p.base, base+queue, 0)
	}
}

func TestARateThatIsNotUsedDoesNotGrow(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	s := l.addNice()
	s.demand = usualLink / 5
	l.runUntil(20 * second)
	testkit.Near(t, "part of the link", l.part(s, 2*second, 20*second), 0.2, 0.01)
	testkit.Near(t, "rate", s.controller.law.rate, 2*s.demand, 0.05)
}

func TestLossesAloneMakeItGiveWay(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	l.buffer = 5 * ms
	s := l.addNice()
	l.runUntil(10 * second)
	testkit.Within(t, "part of the link alone", l.part(s, 3*second, 10*second), 0.6, 1.001)
	testkit.Within(t, "part that is lost", 1-sum(s.delivered)/s.granted, 0, 0.05)
}

func TestAProbeQueuesLittleAndSeldom(t *testing.T) {
	l := newLink(usualLink, 25*ms)
	l.addNice()
	l.runUntil(30 * second)
	testkit.Within(t, "median delay", l.delay(50, 5*second, 30*second), 0, 2*ms)
	testkit.Within(t, "longest delay", l.delay(99, 5*second, 30*second), 10*ms, 35*ms)
}

// queueThenCalm returns the law after steps with a queue at 1 MB/s, and then one without.
func queueThenCalm(receiving bool, queued int) (*law, step) {
	l := newLaw(defaultFloor, math.Inf(1))
	l.rate = 1e6
	s := step{queueing: 20 * ms, target: 10 * ms, length: minStep, elapsed: minStep, granted: 1e6, delivered: 1e6, receiving: receiving}
	for range queued {
		l.apply(s)
	}
	s.queueing = 0
	l.apply(s)
	return &l, s
}

func TestTheRateReturnsAndRestsAfterAQueue(t *testing.T) {
	for name, c := range map[string]struct {
		receiving    bool
		queued, rest int
		rate         float64
	}{
		"a sender":           {false, 1, 3, 970_000},
		"a receiver":         {true, 3, 9, 880_000},
		"after a long queue": {false, 20, 12, 970_000},
	} {
		t.Run(name, func(t *testing.T) {
			l, calm := queueThenCalm(c.receiving, c.queued)
			for range c.rest {
				l.apply(calm)
			}
			testkit.Near(t, "rate at the end of the rest", l.rate, c.rate, 1e-9)
			l.apply(calm)
			testkit.Within(t, "rate one step later", l.rate, 1.005*c.rate, 1.01*c.rate)
		})
	}
}

func TestAMomentOfCalmDoesNotHideADeepFall(t *testing.T) {
	l, s := queueThenCalm(false, 1)
	s.granted, s.delivered = 1e5, 1e5
	for range 10 {
		l.apply(s)
	}
	s.queueing = 20 * ms
	l.apply(s)
	s.queueing = 0
	l.apply(s)
	before := l.rate
	l.apply(s)
	testkit.Near(t, "growth", l.rate/before, 1.2, 0.001)
}

func TestAReceiverThatHearsNothingTriesAgain(t *testing.T) {
	c := controller{law: newLaw(defaultFloor, math.Inf(1))}
	p := new(path)
	p.note(25 * ms)
	var granted int64
	run := func(from, to time.Duration, samples ...sample) {
		for now := from + minStep; now <= to; now += minStep {
			granted += int64(c.law.rate * minStep.Seconds())
			c.step(now, granted, append([]sample(nil), samples...))
		}
	}
	run(0, second, sample{path: p, delay: 200 * ms, delivered: 1, receiving: true})
	run(second, 1900*ms)
	testkit.Near(t, "rate while the queue may still be there", c.law.rate, defaultFloor, 0)
	run(1900*ms, 2500*ms)
	testkit.Within(t, "rate after that", c.law.rate, 5*defaultFloor, math.Inf(1))
	before := c.law.rate
	run(2500*ms, 2550*ms)
	testkit.Within(t, "growth in each further step", c.law.rate/before, 1.2, 2)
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
			p := new(path)
			p.note(time.Duration(1+i) * 40 * ms)
			samples = append(samples, sample{path: p, delay: p.base + q, delivered: 1200})
		}
		ctl.step(minStep, 3600, samples)
		if cut := ctl.law.rate < firstRate; cut != c.cut {
			t.Errorf("%s: the rate went from %d to %.0f", name, firstRate, ctl.law.rate)
		}
	}
}

func TestBytesThatNoWatchSawStillCount(t *testing.T) {
	c, p := controller{law: newLaw(defaultFloor, math.Inf(1))}, new(path)
	p.note(25 * ms)
	c.step(minStep, firstRate/20, []sample{{path: p, delay: 37 * ms, delivered: 1}})
	testkit.Within(t, "rate", c.law.rate, 0.4*firstRate, 0.5*firstRate)
}

func TestTheRateStaysWithinItsBounds(t *testing.T) {
	rates := rapid.SampledFrom([]float64{1, 1000, 1e6, 1e12, math.MaxInt64})
	limitertest.Check(t, func(rt *rapid.T) {
		floor, ceiling := rates.Draw(rt, "floor"), rates.Draw(rt, "ceiling")
		c, p := controller{law: newLaw(floor, ceiling)}, new(path)
		var now time.Duration
		var granted int64
		for range rapid.IntRange(1, 200).Draw(rt, "steps") {
			now += time.Duration(rapid.Int64Range(int64(minStep), int64(time.Hour)).Draw(rt, "elapsed"))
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
					loss: rapid.Bool().Draw(rt, "loss"), receiving: rapid.Bool().Draw(rt, "receiving"),
				}}
			}
			c.step(now, granted, samples)
			if r := c.law.rate; !(r >= min(floor, ceiling) && r <= ceiling) { // NaN must fail
				rt.Fatalf("the rate is %v", r)
			}
		}
	})
}
