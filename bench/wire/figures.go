//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle"
)

// A figure is one measured cell of a table. The package comment defines the main ones.
type figure struct{ name, value string }

func percent(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func (t *transfer) span(from time.Duration) string {
	return fmt.Sprintf("%g to %g s", from.Seconds(), t.end.Seconds())
}

func (t *transfer) worst(length, from time.Duration) figure {
	multiple := t.tap.payload.between(from, t.end).peak(length) / bytesIn(length, t.rate)
	return figure{fmt.Sprintf("worst %g ms, %s", length.Seconds()*1000, t.span(from)), fmt.Sprintf("%.2f", multiple)}
}

func (t *transfer) reached(from time.Duration) figure {
	return figure{"reached, " + t.span(from), percent(t.reads.between(from, t.end).total() / bytesIn(t.end-from, t.rate))}
}

// retransmitted takes the counts as they were at from.
func (t *transfer) retransmitted(from time.Duration, before sendCounts) figure {
	part := float64(t.sent.retransmitted-before.retransmitted) / float64(max(1, t.sent.all-before.all))
	return figure{"retransmitted, " + t.span(from), fmt.Sprintf("%.2f%%", 100*part)}
}

func (t *transfer) timeToRate(from time.Duration) figure {
	const name, length, step = "time to the rate", 250 * time.Millisecond, 10 * time.Millisecond
	for at := from; at+length <= t.end; at += step {
		if t.reads.between(at, at+length).total() >= 0.95*bytesIn(length, t.rate) {
			return figure{name, fmt.Sprintf("%.2f s", (at - from).Seconds())}
		}
	}
	return figure{name, "never"}
}

func (t *transfer) longestGap(from time.Duration) figure {
	return figure{"longest gap in reads, " + t.span(from), milliseconds(t.reads.longestGap(from, t.end))}
}

func (t *transfer) delay(percentile int, from time.Duration) figure {
	name := fmt.Sprintf("neighbour's delay, p%d, %s", percentile, t.span(from))
	return figure{name, delayOf(t.probes, percentile, from, math.MaxInt64)}
}

// delayOf leaves out lost packets, which probesLost counts.
func delayOf(probes []probe, percentile int, from, to time.Duration) string {
	var delays []time.Duration
	for _, p := range probes {
		if p.sent >= from && p.sent < to && !p.lost {
			delays = append(delays, p.delay)
		}
	}
	if len(delays) == 0 {
		return "all lost"
	}
	slices.Sort(delays)
	return milliseconds(delays[len(delays)*percentile/100])
}

func (t *transfer) probesLost() figure {
	var lost float64
	for _, p := range t.probes {
		if p.lost {
			lost++
		}
	}
	return figure{"neighbour's loss, " + t.span(0), percent(lost / float64(len(t.probes)))}
}

// secondsOf gives bytes as the time that they take at a rate.
func secondsOf(bytes float64, rate throttle.Rate) string {
	return fmt.Sprintf("%.2f s", bytes/float64(rate))
}
