//go:build linux

package main

import (
	"fmt"
	"time"
)

// printPlotData prints rows of a panel, a contender, seconds and a value. The panel "received" has megabytes of IP
// packets so far, and "delay" has milliseconds.
func printPlotData(who []contender) {
	const length = 6 * second
	for _, c := range who {
		t := start(c, setup{direction: download, rate: 100 * kB, busy: 16})
		t.stopAt(length)
		for at := time.Duration(0); at <= length; at += 10 * ms {
			fmt.Printf("received %s %.3f %.4f\n", c.name, at.Seconds(), t.tap.ipBytes.between(0, at).total()/mB)
		}

		t = start(c, crowdedLinkSetup)
		t.stopAt(length)
		for _, p := range t.probes {
			if !p.lost {
				fmt.Printf("delay %s %.3f %.2f\n", c.name, p.sent.Seconds(), p.delay.Seconds()*1000)
			}
		}
	}
}
