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

func TestASizeThatRoundsUpTakesTheNextUnit(t *testing.T) {
	for n, want := range map[int64]string{999: "999B", 999_400_000: "999MB", 999_600_000: "1.00GB", 1_000_000_000: "1.00GB"} {
		if got := describeSize(n); got != want {
			t.Errorf("%d is shown as %s, want %s", n, got, want)
		}
	}
}
