package limit

import (
	"fmt"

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

// describeLimit is describe for a limit that may count lines.
func describeLimit(rate throttle.Rate, paused, lines bool) string {
	if lines && !paused && rate != throttle.Unlimited {
		return fmt.Sprintf("%d lines/s", int64(rate))
	}
	return describe(rate, paused)
}
