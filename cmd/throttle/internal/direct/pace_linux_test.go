package direct

import (
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestLooksTakeUnderOnePercentOfTheTime(t *testing.T) {
	for _, cost := range []time.Duration{10 * time.Microsecond, 100 * time.Microsecond, time.Millisecond, 3 * time.Millisecond} {
		var p pace
		var passed, used time.Duration
		for passed < time.Minute {
			passed += p.pauseAfter(cost) + cost
			used += 2 * cost // with the runtime's part
		}
		testkit.Within(t, "the part of the time for looks of "+cost.String(), float64(used)/float64(passed), 0, 0.01)
	}
}

func TestCheapLooksLeaveAPause(t *testing.T) {
	testkit.Within(t, "pause", new(pace).pauseAfter(0), 10*time.Millisecond, 50*time.Millisecond)
}

func TestSlowLooksStillComeEverySecond(t *testing.T) {
	var p pace
	for range 10 {
		testkit.Within(t, "pause", p.pauseAfter(100*time.Millisecond), 0, 900*time.Millisecond)
	}
}

func TestOneSlowLookDoesNotDelayTheNext(t *testing.T) {
	var p pace
	for range 3 {
		testkit.Within(t, "pause after a slow look", p.pauseAfter(15*time.Millisecond), 0, 50*time.Millisecond)
		for range 200 {
			p.pauseAfter(0)
		}
	}
}
