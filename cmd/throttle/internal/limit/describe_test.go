package limit

import (
	"testing"

	"github.com/throttle/throttle"
)

func TestDescribe(t *testing.T) {
	for rate, want := range map[throttle.Rate]string{
		1: "1B/s (8 bit/s)", 10 * throttle.MiB: "10MiB/s (83.9 Mbit/s)",
		125 * throttle.MB: "125MB/s (1.00 Gbit/s)", throttle.Unlimited: "off",
	} {
		if got := describe(rate, false); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
