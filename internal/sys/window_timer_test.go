package sys

import (
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAWindowTimer(t *testing.T) {
	type reading struct {
		at       time.Duration
		received int64 // since the first reading
	}
	for name, c := range map[string]struct {
		short    bool
		window   int
		readings []reading
		want     time.Duration
	}{
		"rises with a queue":                 {false, 8999, []reading{{25 * ms, 8000}, {225 * ms, 16_000}}, 200 * ms},
		"falls when it has gone":             {false, 8999, []reading{{200 * ms, 8000}, {225 * ms, 16_000}}, 25 * ms},
		"rises before the window is full":    {false, 8999, []reading{{25 * ms, 8000}, {125 * ms, 9000}}, 100 * ms},
		"holds while the next one fills":     {false, 8999, []reading{{200 * ms, 8000}, {225 * ms, 9000}}, 200 * ms},
		"is finer than its readings":         {false, 8999, []reading{{50 * ms, 40_000}}, 10 * ms},
		"does not time a closed window":      {false, 0, []reading{{300 * ms, 0}, {600 * ms, 1000}}, 0},
		"is bounded while the peer is idle":  {false, 8999, []reading{{time.Hour, 0}}, time.Second},
		"is bounded after the peer was idle": {false, 8999, []reading{{time.Hour, 8000}}, time.Second},
		"can leave out the end of a window":  {true, 16_000, []reading{{160 * ms, 16_000}}, 120 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			w := windowTimer{short: c.short}
			w.update(progress{window: c.window, segment: 1000})
			// The wait for the first byte is no round trip.
			got := w.update(progress{at: time.Minute, received: 1, window: c.window, segment: 1000})
			testkit.Near(t, "first estimate", got, 0, 0)
			for _, r := range c.readings {
				got = w.update(progress{at: time.Minute + r.at, arrived: time.Minute + r.at, received: 1 + r.received, window: c.window, segment: 1000})
			}
			testkit.Near(t, "estimate", got, c.want, 0.001)
		})
	}
}

func TestAWindowTimerDoesNotCountTheWaitOfTheReader(t *testing.T) {
	for name, c := range map[string]struct {
		then progress
		want time.Duration
	}{
		"that comes late":               {progress{at: 400 * ms, arrived: 100 * ms, received: 8001, window: 8999}, 100 * ms},
		"whose window closed unnoticed": {progress{at: 400 * ms, received: 1, window: 1000}, 0},
	} {
		var w windowTimer
		w.update(progress{received: 1, window: 8999, segment: 1000})
		testkit.Near(t, "estimate for one "+name, w.update(c.then), c.want, 0.001)
	}
}
