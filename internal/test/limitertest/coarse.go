package limitertest

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// windowsTick is the default resolution of timers on Windows.
const windowsTick = 15600 * time.Microsecond

// CheckCoarseTimers checks that streams keep the rate within 1% when timers fire only every 15.6 ms. The test must not
// run in parallel with others.
func CheckCoarseTimers(t *testing.T, newLimiter func(*testing.T, throttle.Rate) throttle.Limiter) {
	testkit.Simulation(t)
	const settle, span = 3 * time.Second, 20 * time.Second
	for _, c := range []struct {
		rate          throttle.Rate
		streams, call int
	}{
		{10 * throttle.KB, 1, 32 * throttle.KiB},
		{throttle.MB, 1, throttle.KiB},
		{throttle.MB, 20, 32 * throttle.KiB},
		{100 * throttle.MB, 1, throttle.MiB},
	} {
		for _, direction := range []string{"write", "read"} {
			name := fmt.Sprintf("%d streams %s %d B at %v", c.streams, direction, c.call, c.rate)
			testkit.Virtual(t, name, func(t *testing.T) {
				testkit.StretchTimers(t, testkit.OnTicks(windowsTick))
				lim, stop := newLimiter(t, c.rate), throttle.WithContext(testkit.For(t, settle+span))
				var moved testkit.Meter
				var streams sync.WaitGroup
				for range c.streams {
					call := throttle.NewWriter(&moved, lim, stop).Write
					if direction == "read" {
						call = throttle.NewReader(readerFunc(moved.Write), lim, stop).Read
					}
					streams.Go(func() {
						for p, err := make([]byte, c.call), error(nil); err == nil; {
							_, err = call(p)
						}
					})
				}
				time.Sleep(settle)
				before := moved.Total()
				streams.Wait()
				testkit.Near(t, "bytes", moved.Total()-before, int64(c.rate)*int64(span/time.Second), 0.01)
			})
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
