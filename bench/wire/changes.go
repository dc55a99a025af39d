//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/throttle/throttle"
)

const (
	changeSteps = 12
	// Each rate is held for changeTime, in which it should reach the wire, and then measured for judgedTime.
	changeTime, judgedTime = 2 * second, second
	paused                 = throttle.Rate(0)
)

var changeRates = []throttle.Rate{paused, 1, 100, 2 * kB, 50 * kB, 300 * kB, 1 * mB, 5 * mB}

// A step is a rate that was held until some time into the trial.
type step struct {
	rate throttle.Rate
	end  time.Duration
}

func changeRows() (rows []row) {
	for _, roundTrip := range []time.Duration{ms, usualRoundTrip, 200 * ms} {
		for _, d := range []direction{upload, download} {
			rows = append(rows, row{fmt.Sprintf("%s, %v", d, roundTrip), func(c contender) []figure {
				return changes(c, setup{route: route{roundTrip: roundTrip}, direction: d, rate: 1 * mB})
			}})
		}
	}
	return rows
}

// changes runs a random sequence of rates and pauses. Before half of them comes another, too short to settle.
func changes(c contender, s setup) []figure {
	if _, ok := c.newLimit(s.rate).(pauser); !ok {
		return nil
	}
	random := rand.New(rand.NewPCG(*seed, uint64(s.roundTrip)))
	t := start(c, s)
	change := func(hold time.Duration) throttle.Rate {
		rate := changeRates[random.IntN(len(changeRates))]
		if rate == paused {
			t.limit.(pauser).Pause()
		} else {
			t.setRate(rate)
			t.limit.(pauser).Resume()
		}
		time.Sleep(hold)
		return rate
	}
	var steps []step
	for range changeSteps {
		if random.IntN(2) == 0 {
			change(time.Duration(random.IntN(500)) * ms)
		}
		rate := change(changeTime + judgedTime)
		steps = append(steps, step{rate, time.Since(t.began)})
	}
	t.stopAt(time.Since(t.began))
	return []figure{
		{"changes on the wire", followed(t.tap.payload, steps)},
		{"changes at the receiving program", followed(t.reads, steps)},
	}
}

// followed counts the steps at whose end the traffic had the rate, and lists the others.
func followed(traffic series, steps []step) string {
	const slack = 64 << 10 // TCP opens a window in steps, which at a low rate are more than a second's worth
	met, misses := 0, ""
	for i, s := range steps {
		got, due := traffic.between(s.end-judgedTime, s.end).total(), bytesIn(judgedTime, s.rate)
		if got < 0.8*due-slack || got > 1.2*due+slack {
			misses += fmt.Sprintf("; step %d had %.0f B at %v", i+1, got, s.rate)
		} else {
			met++
		}
	}
	return fmt.Sprintf("%d of %d%s", met, len(steps), misses)
}
