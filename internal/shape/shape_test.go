package shape

import (
	"testing"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/test/testkit"
)

// fixedLimit is a limit that never makes anybody wait.
type fixedLimit int64

func (l fixedLimit) State() facts.State { return facts.State{KnownRate: int64(l)} }

func TestANewShaper(t *testing.T) {
	testkit.Virtual(t, "allows for a queue on the path before the limit has ever made anybody wait", func(t *testing.T) {
		m := newModel()
		s := newShaper(newReceiver(m, smallRmem), fixedLimit(10*megabyte))
		m.receiveRTT, m.waiting = 95*ms, 0
		for range 20 {
			s.After(megabyte / 10)
			time.Sleep(100 * ms)
			s.Before()
		}
		testkit.Near(t, "window", m.window(), 200_000, 0.001)
	})
	testkit.Virtual(t, "does not allow for the queue that its own start makes", func(t *testing.T) {
		m := newModel()
		s := newShaper(newReceiver(m, smallRmem), fixedLimit(10*megabyte))
		m.receiveRTT, m.waiting, m.options[receiveBuffer] = 95*ms, 0, firstWindow
		for range 8 {
			s.After(megabyte / 10)
			time.Sleep(100 * ms)
			s.Before()
		}
		testkit.Near(t, "window", m.window(), 60_000, 0.001)
	})
	testkit.Virtual(t, "applies even the lowest limit at once", func(t *testing.T) {
		m := newModel()
		newShaper(newSender(m, false), fixedLimit(1))
		testkit.Near(t, "pace", m.options[maxPacingRate], 128<<10, 0)
	})
}
