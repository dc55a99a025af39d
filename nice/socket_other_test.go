//go:build !linux

package nice_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
)

func TestWithoutRoundTripTimesWatchingFailsAndObserveSteers(t *testing.T) {
	c, _ := testkit.TCPPair(t)
	synctest.Test(t, func(t *testing.T) {
		const floor, ceiling = 30 * throttle.KB, throttle.MB
		lim := testkit.Must(nice.New(ceiling, nice.WithFloor(floor)))
		for name, err := range map[string]error{"WatchWrites": lim.WatchWrites(c), "WatchReads": lim.WatchReads(c)} {
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s = %v, want errors.ErrUnsupported", name, err)
			}
		}
		testkit.Near(t, "rate before any delay", lim.Rate(), ceiling, 0)
		run(t, lim, time.Second, steady(20*ms))
		testkit.Near(t, "rate on an idle link", lim.Rate(), ceiling, 0)
		run(t, lim, 2*time.Second, steady(120*ms))
		testkit.Near(t, "rate behind a long queue", lim.Rate(), floor, 0)
	})
}
