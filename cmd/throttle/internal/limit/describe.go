package limit

import (
	"fmt"
	"strings"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// describe shows a limit in bytes and in bits, so that a mix-up of the two is seen at once.
func describe(rate throttle.Rate, paused bool) string {
	switch {
	case paused:
		return "paused"
	case rate == throttle.Unlimited:
		return "off"
	}
	return fmt.Sprintf("%v (%sbit/s)", rate, console.Rounded(float64(rate)*8, 1000, " ", " k", " M", " G", " T", " P"))
}

func describeSize(n int64) string {
	return console.Rounded(float64(n), 1000, "B", "kB", "MB", "GB", "TB", "PB")
}

// describeLimit is describe for a limit that may count lines.
func describeLimit(rate throttle.Rate, paused, lines bool) string {
	if lines && !paused && rate != throttle.Unlimited {
		return fmt.Sprintf("%d lines/s", int64(rate))
	}
	return describe(rate, paused)
}

// State returns one line with the limit that each limiter has now, such as "up: off; down: 1MB/s (8.00 Mbit/s)". Call it
// after the limiters have been started.
func (f *Flags) State() string {
	var parts []string
	for _, set := range f.started {
		for _, name := range set.names {
			l := set.limits[name]
			rate := l.Rate()
			if l.shared != nil {
				name, rate = name+" for all jobs", l.shared.limiter.Rate()
			}
			parts = append(parts, name+": "+describeLimit(rate, l.IsPaused(), f.CountsLines))
		}
	}
	if f.nice != nil {
		parts = append(parts, f.nice.describe())
	}
	return strings.Join(parts, "; ")
}
