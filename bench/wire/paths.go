//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/throttle/throttle"
)

// wifiJitter is drawn evenly from zero, so its standard deviation is 7 ms.
const wifiJitter = 25 * ms

// withAndWithoutTimestamps makes two rows of a trial.
func withAndWithoutTimestamps(name string, r route, trial func(contender, route) []figure) []row {
	without := r
	without.noTimestamps = true
	return []row{
		{name + ", timestamps", func(c contender) []figure { return trial(c, r) }},
		{name + ", no timestamps", func(c contender) []figure { return trial(c, without) }},
	}
}

// onHardPaths makes the rows of a trial for each direction of each path.
func onHardPaths(trial func(contender, route, direction) []figure) (rows []row) {
	for _, path := range []struct {
		name              string
		roundTrip, jitter time.Duration
	}{{"jitter", usualRoundTrip, wifiJitter}, {"100 ms", 100 * ms, 0}, {"300 ms", 300 * ms, 0}} {
		r := route{roundTrip: path.roundTrip, jitter: path.jitter, link: usualNiceLink, queue: niceQueue}
		for _, d := range []direction{upload, download} {
			rows = append(rows, withAndWithoutTimestamps(fmt.Sprintf("%s, %s", path.name, d), r, func(c contender, r route) []figure {
				return trial(c, r, d)
			})...)
		}
	}
	return rows
}

func shapedPaths() []row {
	return onHardPaths(func(c contender, r route, d direction) []figure {
		t := start(c, setup{route: r, direction: d, rate: 1 * mB})
		t.stopAt(10 * second)
		return []figure{t.reached(settling)}
	})
}

func nicePaths() []row {
	return onHardPaths(func(_ contender, r route, d direction) []figure {
		l := newSharedLink(r, d)
		figures := l.meetRival("cubic", l.startNice(throttle.Unlimited))
		return append(figures, figure{"neighbour's p95 delay", delayOf(l.probes, 95, l.stretched(settling), l.stretched(rivalComes))})
	})
}

// besideRival has a rival fill the queue once the download's window fits the empty one, and leave again.
func besideRival(c contender, r route) []figure {
	const rate, comes, leaves, end = 1 * mB, 3 * second, 18 * second, 23 * second
	l := newSharedLink(r, download)
	f := l.newFlow()
	senders, receivers := connect(l.network, c.newLimit(rate), download, 1)
	l.run(f, senders[0], receivers[0], throttle.Unlimited)
	l.runUntil(comes)
	rival := l.startRival("cubic")
	l.runUntil(leaves)
	rival.stop()
	l.stopAt(end)
	reached := func(from, to time.Duration) string {
		return percent(f.reads.between(from, to).total() / bytesIn(to-from, rate))
	}
	return []figure{
		{"reached alone", reached(second, comes)},
		{"reached beside the rival", reached(comes+settling, leaves)},
		{"reached after it", reached(leaves+second, end)},
	}
}
