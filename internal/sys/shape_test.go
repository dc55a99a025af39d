package sys

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/test/testkit"
)

// fixedLimit is a limit that never makes anybody wait.
type fixedLimit int64

func (l fixedLimit) State() facts.State { return facts.State{Rate: int64(l)} }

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
		m.receiveRTT, m.waiting, m.options[receiveBuffer] = 95*ms, 0, LeastWindow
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

// A steeredLimit is a limit that a test changes while a Shaper's alarm may read it.
type steeredLimit struct{ atomic.Pointer[facts.State] }

func (l *steeredLimit) State() facts.State { return *l.Load() }

func TestWaitsAfterBurstsDoNotCountAsReachingTheLimit(t *testing.T) {
	for waited, window := range map[time.Duration]int{40 * ms: 200_000, 60 * ms: 60_000} {
		testkit.Virtual(t, waited.String(), func(t *testing.T) {
			m, limit := newModel(), new(steeredLimit)
			limit.Store(&facts.State{Rate: 2 * megabyte})
			s := newShaper(newReceiver(m, smallRmem), limit)
			m.receiveRTT, m.waiting = 95*ms, 0
			for i := range time.Duration(40) {
				s.After(megabyte / 10)
				time.Sleep(100 * ms)
				limit.Store(&facts.State{Rate: 2 * megabyte, Busy: (i + 1) * waited})
				s.Before()
			}
			testkit.Near(t, "window", m.window(), window, 0.001)
		})
	}
}

func TestALongWaitHoldsThePeerBack(t *testing.T) {
	for name, c := range map[string]struct {
		then    facts.State
		waiting bool
		clamp   int
	}{
		"in a pause":                {facts.State{Rate: megabyte, Paused: true}, true, LeastWindow},
		"after a deep cut":          {facts.State{Rate: 1}, true, LeastWindow},
		"but not at the same limit": {facts.State{Rate: megabyte}, true, 60_000},
		"nor once it is over":       {facts.State{Rate: 1}, false, 60_000},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			m, limit := newModel(), new(steeredLimit)
			m.waiting = 50_000
			limit.Store(&facts.State{Rate: megabyte})
			s := newShaper(newReceiver(m, smallRmem), limit)
			s.BeginWait()
			if limit.Store(&c.then); !c.waiting {
				s.EndWait()
			}
			time.Sleep(300 * ms)
			synctest.Wait()
			testkit.Near(t, "clamp", m.options[windowClamp], c.clamp, 0.001)
		})
	}
}

func TestTheWindowKeepsAheadOfSlowStartOnALongPath(t *testing.T) {
	for name, c := range map[string]struct {
		minRTT, rtt time.Duration
		want        int
	}{
		"at once":                   {200 * ms, 200 * ms, 4 * LeastWindow},
		"unless a queue is growing": {200 * ms, 300 * ms, 2 * 4000 * 205 / 200},
		"a short path waits":        {25 * ms, 25 * ms, LeastWindow},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			m := newModel()
			m.minRTT, m.receiveRTT = c.minRTT, c.rtt
			setFirstWindow(m, LeastWindow)
			s := newShaper(newReceiver(m, smallRmem), fixedLimit(10*megabyte))
			time.Sleep(ms)
			s.After(4000)
			s.Before()
			testkit.Near(t, "window", m.window(), c.want, 0.001)
		})
	}
}
