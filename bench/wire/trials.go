//go:build linux

package main

import (
	"time"

	"github.com/throttle/throttle"
)

// crowdedLinkSetup is for both a table and the plot.
var crowdedLinkSetup = setup{
	route: route{link: 1250 * kB, queue: 300 * ms}, direction: download, rate: 1 * mB, busy: 16, neighbour: true,
}

// smoothUpload gives the figures with and without the first second, since slow start has bursts of its own.
func smoothUpload(rate throttle.Rate) func(contender) []figure {
	return func(c contender) []figure {
		t := start(c, setup{route: route{link: rate * 5 / 4, queue: 5 * ms}, direction: upload, rate: rate, neighbour: true})
		t.runUntil(second)
		early := t.sentSoFar()
		t.stopAt(5 * second)
		return []figure{
			t.worst(10*ms, 0), t.worst(10*ms, second), t.delay(99, 0), t.delay(99, second),
			t.retransmitted(0, sendCounts{}), t.retransmitted(second, early), t.reached(second),
		}
	}
}

func stall(connections int, interval time.Duration) func(contender) []figure {
	return func(c contender) []figure {
		t := start(c, setup{direction: upload, rate: 3 * mB, busy: connections})
		t.runUntil(second)
		t.stallUntil(3 * second)
		t.stopAt(6 * second)
		return []figure{t.worst(interval, 3*second), t.reached(4 * second)}
	}
}

func downloads(connections int, rate throttle.Rate) func(contender) []figure {
	return func(c contender) []figure {
		t := start(c, setup{direction: download, rate: rate, busy: connections})
		t.stopAt(5 * second)
		return []figure{t.worst(second, 0), t.reached(second)}
	}
}

func crowdedLink(c contender) []figure {
	t := start(c, crowdedLinkSetup)
	t.stopAt(6 * second)
	return []figure{
		t.delay(50, 0), t.delay(99, 0), t.delay(99, second), t.probesLost(),
		t.retransmitted(0, sendCounts{}), t.reached(second),
	}
}

func mostlyIdle(c contender, d direction) []figure {
	t := start(c, setup{direction: d, rate: 10 * mB, idle: 15})
	t.stopAt(4 * second)
	return []figure{t.reached(second)}
}

func rise(c contender, d direction) []figure {
	t := start(c, setup{direction: d, rate: 100 * kB})
	t.runUntil(2 * second)
	t.setRate(10 * mB)
	t.stopAt(6 * second)
	return []figure{t.timeToRate(2 * second), t.reached(4 * second)}
}

func cut(c contender) []figure {
	t := start(c, setup{direction: download, rate: 10 * mB})
	t.runUntil(2 * second)
	before := t.sentSoFar()
	t.setRate(1 * mB)
	t.stopAt(6 * second)
	return []figure{t.longestGap(2 * second), t.retransmitted(2*second, before), t.reached(2 * second)}
}

func lift(c contender) []figure {
	t := start(c, setup{route: route{link: 25 * mB, queue: 50 * ms}, direction: download, rate: 1 * mB})
	t.runUntil(2 * second)
	t.setRate(throttle.Unlimited)
	t.stopAt(5 * second)
	t.rate = t.payloadRate()
	return []figure{t.timeToRate(2 * second), t.reached(3 * second)}
}

func pause(c contender, d direction) []figure {
	const rate = 3 * mB
	if _, ok := c.newLimit(rate).(pauser); !ok {
		return nil
	}
	t := start(c, setup{direction: d, rate: rate})
	t.runUntil(second)
	t.limit.(pauser).Pause()
	t.runUntil(3 * second)
	t.limit.(pauser).Resume()
	t.stopAt(6 * second)
	return []figure{
		{"sent in the pause, as time at the rate", secondsOf(t.tap.payload.between(second, 3*second).total(), rate)},
		t.worst(100*ms, 3*second), t.timeToRate(3 * second), t.reached(4 * second),
	}
}

// far runs longer than the others because slow start takes seconds. The usual 4 MiB limit of the send buffer would
// hold every contender below the rate.
func far(d direction, r route) func(contender) []figure {
	return func(c contender) []figure {
		t := start(c, setup{route: r, direction: d, rate: 20 * mB, tcpWmem: "4096 16384 16777216"})
		t.stopAt(8 * second)
		return []figure{t.timeToRate(0), t.reached(5 * second)}
	}
}
