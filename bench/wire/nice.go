//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/throttle/throttle"
)

// A rival comes and goes in each trial. Every figure leaves out the five seconds after a change.
const (
	settling                 = 5 * second
	rivalComes, rivalLeaves  = 12 * second, 27 * second
	niceEnd                  = rivalLeaves + settling + 2*second
	niceQueue, usualNiceLink = 200 * ms, 2500 * kB
)

// stretched lengthens a time of the trial on a path of more than 100 ms, so that it holds as many round trips as there.
func (l *sharedLink) stretched(d time.Duration) time.Duration {
	return time.Duration(float64(d) * max(1, float64(l.roundTrip)/float64(100*ms)))
}

func niceRows(links ...throttle.Rate) (rows []row) {
	for _, link := range links {
		for _, roundTrip := range []time.Duration{5 * ms, 25 * ms, 100 * ms} {
			for _, d := range []direction{upload, download} {
				for _, rival := range []string{"cubic", "bbr"} {
					name := fmt.Sprintf("%v, %v, %s, %s", link, roundTrip, d, rival)
					rows = append(rows, row{name, func(contender) []figure {
						l := newSharedLink(route{roundTrip: roundTrip, link: link, queue: niceQueue}, d)
						return l.meetRival(rival, l.startNice(throttle.Unlimited))
					}})
				}
			}
		}
	}
	return rows
}

// meetRival runs the usual trial for flows that have been started. It lists the part of each.
func (l *sharedLink) meetRival(congestionControl string, flows ...*flow) []figure {
	at := l.stretched
	l.runUntil(at(rivalComes))
	rival := l.startRival(congestionControl)
	l.runUntil(at(rivalLeaves))
	rival.stop()
	l.stopAt(at(niceEnd))
	return l.niceFigures(flows, at(settling), at(rivalComes), percent(l.part(rival, at(rivalComes+settling), at(rivalLeaves))))
}

// niceFigures takes the time in which the flows were alone, and what the rival got.
func (l *sharedLink) niceFigures(flows []*flow, from, to time.Duration, rivalsPart string) []figure {
	parts := func(from, to time.Duration) string {
		text := percent(l.part(flows[0], from, to))
		for _, f := range flows[1:] {
			text += " + " + percent(l.part(f, from, to))
		}
		return text
	}
	at := l.stretched
	return []figure{
		{"alone", parts(from, to)}, {"neighbour's median delay", l.medianDelay(from, to)},
		{"beside the rival", parts(at(rivalComes+settling), at(rivalLeaves))}, {"the rival gets", rivalsPart},
		{"after it", parts(at(rivalLeaves+settling), at(niceEnd))},
	}
}

func niceCases() (rows []row) {
	usual := route{link: usualNiceLink, queue: niceQueue}
	for _, c := range []struct {
		name  string
		route route
		trial func(*sharedLink) []figure
	}{
		{"a start into a full queue", usual, lateStart},
		{"two on one link, 2 s apart", usual, twoLimiters},
		{"16 connections at 5 to 100 ms", usual, distantHosts},
		{"a route that becomes 50 ms longer", usual, longerRoute},
		{"5 ms of jitter", route{link: usualNiceLink, queue: niceQueue, jitter: 5 * ms}, demanding(throttle.Unlimited)},
		{"a sender that has 20% of the link", usual, demanding(usual.payloadRate() / 5)},
		{"through throttle proxy --nice", usual, throughProxy},
		{"a queue of 5 ms", route{link: usualNiceLink, queue: 5 * ms}, demanding(throttle.Unlimited)},
	} {
		for _, d := range []direction{upload, download} {
			rows = append(rows, row{fmt.Sprintf("%s, %s", c.name, d), func(contender) []figure {
				fillBuildCache()
				return c.trial(newSharedLink(c.route, d))
			}})
		}
	}
	return rows
}

func demanding(demand throttle.Rate) func(*sharedLink) []figure {
	return func(l *sharedLink) []figure { return l.meetRival("cubic", l.startNice(demand)) }
}

// lateStart begins with the rival, so the flow is alone only at the end.
func lateStart(l *sharedLink) []figure {
	rival := l.startRival("cubic")
	l.runUntil(rivalComes)
	f := l.startNice(throttle.Unlimited)
	l.runUntil(rivalLeaves)
	rival.stop()
	l.stopAt(niceEnd)
	return l.niceFigures([]*flow{f}, rivalLeaves+settling, niceEnd, percent(l.part(rival, rivalComes, rivalLeaves)))
}

func twoLimiters(l *sharedLink) []figure {
	first := l.startNice(throttle.Unlimited)
	l.runUntil(2 * second)
	return l.meetRival("cubic", first, l.startNice(throttle.Unlimited))
}

func distantHosts(l *sharedLink) []figure {
	_, far := l.sides()
	l.network.addDistantHosts(far)
	var hosts []netip.Addr
	for i := range 16 {
		hosts = append(hosts, distantAddr(1+i%len(distances)))
	}
	return l.meetRival("cubic", l.startNice(throttle.Unlimited, hosts...))
}

// longerRoute has no rival. It measures from ten seconds after the change.
func longerRoute(l *sharedLink) []figure {
	f := l.startNice(throttle.Unlimited)
	l.runUntil(rivalComes)
	l.network.delay.added.Store(int64(50 * ms))
	l.stopAt(niceEnd)
	return l.niceFigures([]*flow{f}, rivalComes+2*settling, niceEnd, "no rival")
}

// printNicePlotData prints rows of a panel, a series, seconds and a value: megabytes a second, or milliseconds.
func printNicePlotData() {
	l := newSharedLink(route{link: usualNiceLink, queue: niceQueue}, upload)
	l.meetRival("cubic", l.startNice(throttle.Unlimited))
	const interval = 250 * ms
	for i, name := range []string{"nice", "cubic"} {
		for at := time.Duration(0); at+interval <= niceEnd; at += interval {
			rate := l.flows[i].reads.between(at, at+interval).total() / interval.Seconds()
			fmt.Printf("rate %s %.3f %.4f\n", name, (at + interval/2).Seconds(), rate/mB)
		}
	}
	for _, p := range l.probes {
		if !p.lost && p.sent < niceEnd {
			fmt.Printf("delay neighbour %.3f %.2f\n", p.sent.Seconds(), p.delay.Seconds()*1000)
		}
	}
}
