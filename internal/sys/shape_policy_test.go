package sys

import (
	"maps"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	ms        = time.Millisecond
	megabyte  = 1_000_000
	smallRmem = 208 << 10
)

// A model is a socket that follows the kernel's rules for these options.
type model struct {
	tcpInfo
	options map[option]int
	refused map[option]bool
	waiting int
}

func newModel() *model {
	return &model{
		tcpInfo: tcpInfo{sendSegment: 1448, receiveSegment: 1448, minRTT: 25 * ms, receiveRTT: 25 * ms},
		options: map[option]int{receiveBuffer: 128 << 10, receiveLowWater: 1},
		waiting: 1,
	}
}

func (m *model) get(o option) (int, bool) { return m.options[o], !m.refused[o] }
func (m *model) info() (tcpInfo, bool)    { return m.tcpInfo, true }
func (m *model) unread() int              { return m.waiting }

func (m *model) set(o option, value int) bool {
	switch {
	case m.refused[o]:
		return false
	case o == receiveBuffer:
		value = 2 * min(value, smallRmem)
		m.options[bufferLock] |= receiveLock
	case o == receiveLowWater && !locked(m):
		m.options[receiveBuffer] = max(m.options[receiveBuffer], 2*value)
	}
	m.options[o] = value
	return true
}

// steady returns a second of traffic at a rate, in calls of one segment.
func steady(rate int64) traffic {
	return traffic{bytes: rate, calls: rate / 1448, elapsed: time.Second}
}

func TestSender(t *testing.T) {
	for name, c := range map[string]struct {
		limit          int64
		recent         traffic
		layered        bool
		unsent         int
		pace, lowWater int
	}{
		"a busy connection":                  {limit: megabyte, recent: steady(megabyte), pace: 1_100_000, lowWater: 20_000},
		"one of many may have the whole":     {limit: 16 * megabyte, recent: steady(megabyte), pace: 17_600_000, lowWater: 20_000},
		"an idle one holds two segments":     {limit: megabyte, pace: 1_100_000, lowWater: 2896},
		"a burst is no rate":                 {limit: megabyte, recent: steady(9 * megabyte), pace: 1_100_000, lowWater: 20_000},
		"small TLS records need more":        {limit: megabyte, recent: traffic{bytes: 640, calls: 10, elapsed: time.Second}, layered: true, pace: 2_200_000, lowWater: 2896},
		"an old backlog leaves in time":      {limit: 1000, unsent: megabyte, pace: 2 * megabyte, lowWater: 2896},
		"a large write leaves in time":       {limit: 1000, recent: traffic{next: megabyte}, pace: 2 * megabyte, lowWater: 2896},
		"the largest packet leaves in time":  {limit: 1000, pace: 128 << 10, lowWater: 2896},
		"a rate beyond 32 bits is not paced": {limit: 5000 * megabyte, lowWater: 2896},
		"no limit sets nothing":              {limit: facts.Unlimited},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			m.unsent = c.unsent
			s := newSender(m, c.layered)
			s.adjust(c.limit, c.recent)
			testkit.Near(t, "pace", m.options[maxPacingRate], c.pace, 0)
			testkit.Near(t, "low-water mark", m.options[notSentLowWater], c.lowWater, 0)
			if s.adjust(facts.Unlimited, traffic{}); m.options[maxPacingRate] > 0 || m.options[notSentLowWater] != 0 {
				t.Errorf("without a limit, the options are %v", m.options)
			}
		})
	}
}

func (m *model) window() int { return m.options[receiveBuffer] / 2 }

func TestTheWindowFitsTheRateAndTheRoundTrip(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*model)
		rate   int64
		want   int
	}{
		"a busy connection":                        {func(*model) {}, megabyte, 60_000},
		"a burst is no rate":                       {func(*model) {}, 9 * megabyte, 60_000},
		"one of many":                              {func(*model) {}, 20_000, 5840},
		"loopback's segments":                      {func(m *model) { m.receiveSegment = 65483 }, 20_000, 65483},
		"segments that a small window has cut":     {func(m *model) { m.receiveSegment, m.allowedSegment = 40_960, 65483 }, 20_000, 65483},
		"segments that a first window keeps small": {func(m *model) { m.allowedSegment = 65483; setFirstWindow(m, LeastWindow) }, 20_000, 5840},
		"a queue that does no harm":                {func(m *model) { m.receiveRTT = 95 * ms }, megabyte, 60_000},
		"a queue that starves a reader":            {func(m *model) { m.receiveRTT, m.waiting = 95*ms, 0 }, megabyte, 200_000},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			c.change(m)
			r := newReceiver(m, smallRmem)
			for range 60 {
				r.adjust(megabyte, steady(c.rate))
			}
			testkit.Near(t, "window", m.window(), c.want, 0.001)
			testkit.Near(t, "clamp", m.options[windowClamp], min(2*c.want, max(c.want, 60_000)), 0.001) // the limit needs 60,000
		})
	}
}

func TestTheBufferShrinksSlowerThanItIsEmptied(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	r.adjust(3*megabyte, steady(3*megabyte))
	for range 1200 {
		before := m.options[receiveBuffer]
		r.adjust(100_000, traffic{bytes: 2000, elapsed: 20 * ms})
		testkit.Within(t, "loss of room", before-m.options[receiveBuffer], 0, 350)
	}
	testkit.Near(t, "window", m.window(), 6000, 0.001)
}

func TestTheKernelGetsTheBufferBack(t *testing.T) {
	for name, c := range map[string]struct {
		limit, rate int64
		least       int
	}{
		"when the limit is lifted":    {facts.Unlimited, 0, 180_000},
		"when rmem_max is in the way": {50 * megabyte, 50 * megabyte, 3 * megabyte},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			r := newReceiver(m, smallRmem)
			r.adjust(3*megabyte, steady(3*megabyte))
			r.adjust(1000, steady(megabyte))
			r.adjust(c.limit, steady(c.rate))
			if locked(m) || m.window() < c.least-1 || m.options[windowClamp] < c.least || m.options[receiveLowWater] != 1 {
				t.Errorf("the options are %v, want an unlocked window of %d", m.options, c.least)
			}
		})
	}
}

func TestTheFirstWindow(t *testing.T) {
	const sendLock = 1
	m := newModel()
	m.options[bufferLock] = sendLock
	setFirstWindow(m, LeastWindow)
	if m.window() != 5840 || m.options[bufferLock] != sendLock {
		t.Errorf("the options are %v", m.options)
	}
	newReceiver(m, smallRmem).adjust(facts.Unlimited, traffic{})
	testkit.Near(t, "window without a limit", m.window(), 64<<10, 0)
}

func TestABufferIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*model)
		limit  int64
	}{
		"on a kernel that cannot unlock it":   {func(m *model) { m.refused = map[option]bool{bufferLock: true} }, megabyte},
		"if the user set it and has no limit": {func(m *model) { m.set(receiveBuffer, 9000) }, facts.Unlimited},
	} {
		m := newModel()
		c.change(m)
		before := maps.Clone(m.options)
		setFirstWindow(m, LeastWindow)
		if r := newReceiver(m, smallRmem); r != nil {
			r.adjust(c.limit, steady(megabyte))
		}
		if !maps.Equal(m.options, before) {
			t.Errorf("%s: the options went from %v to %v", name, before, m.options)
		}
	}
}

type rate int64

func (r *rate) State() facts.State { return facts.State{Rate: int64(*r)} }

func TestLittleStaysDirty(t *testing.T) {
	for name, c := range map[string]struct {
		limit       rate
		size        int
		gap         time.Duration
		least, most int
	}{
		"an even flow":        {megabyte, 10_000, 10 * ms, 90_000, 110_000},
		"one file of many":    {100 * megabyte, 10_000, 10 * ms, 90_000, 110_000},
		"a period's budget":   {megabyte, 10_000, 0, 90_000, 200_000},
		"a page at the least": {1000, 10, 10 * ms, 4096, 4200},
		"no limit":            {facts.Unlimited, 10_000, 10 * ms, 10 * megabyte, 10 * megabyte},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var dirty, peak int
			s := newShaper(&writeback{start: func() { dirty = 0 }}, &c.limit)
			for range 1000 {
				time.Sleep(c.gap)
				s.Before()
				s.After(c.size)
				dirty += c.size
				peak = max(peak, dirty)
			}
			testkit.Within(t, "most bytes dirty", peak, c.least, c.most)
		})
	}
}

func TestAtTheLimitABurstHardlyRaisesTheWindow(t *testing.T) {
	m := newModel()
	m.receiveRTT, m.waiting = 200*ms, 0
	r := newReceiver(m, smallRmem)
	for range 20 {
		r.adjust(megabyte, traffic{bytes: 100_000, elapsed: time.Second, atLimit: true})
	}
	r.adjust(megabyte, traffic{bytes: 25_000, elapsed: 25 * ms, atLimit: true})
	testkit.Within(t, "window after a burst", m.window(), 6000, 12_000)
	m.waiting = 1
	r.adjust(megabyte, traffic{bytes: 25_000, elapsed: 25 * ms})
	testkit.Near(t, "window below the limit", m.window(), 60_000, 0.001)
}

// A download behind another flow's queue comes in bursts, which make it wait for the limit now and then.
func TestEachShortfallWidensTheWindowALittleForAQueue(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	r.adjust(megabyte, traffic{bytes: megabyte, elapsed: time.Second, atLimit: true})
	m.receiveRTT, m.waiting = 195*ms, 0
	r.adjust(megabyte, traffic{bytes: 25_000, elapsed: 25 * ms})
	testkit.Near(t, "window for a tenth of the queue", m.window(), 2*1000*(25+17+5), 0.001)
}

func TestOneOfManyConnectionsRefillsAtTwiceItsOwnRate(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	m.waiting = 60_000
	r.adjust(16*megabyte, traffic{bytes: megabyte, elapsed: time.Second, atLimit: true})
	testkit.Near(t, "clamp", m.options[windowClamp], 2*33_000, 0.001)
}

func TestAReserveIsOfferedAtTheLimitToo(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	r.reserve = func(int64) int { return 150_000 }
	r.adjust(megabyte, traffic{elapsed: time.Second, atLimit: true})
	testkit.Near(t, "clamp", m.options[windowClamp], 150_000, 0)
}

func TestASurplusIsDrainedWithRoomToSpare(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	r.adjust(3*megabyte, steady(3*megabyte))
	m.waiting = 150_000
	for range 20 {
		r.adjust(megabyte, steady(megabyte))
	}
	testkit.Near(t, "window", m.window(), 150_000, 0)
	testkit.Near(t, "clamp", m.options[windowClamp], 22_500, 0.001)
	m.waiting = 50_000
	r.adjust(megabyte, traffic{bytes: 2 * megabyte, elapsed: 2 * time.Second, atLimit: true})
	testkit.Near(t, "window afterwards", m.window(), 60_000, 0.001)
	testkit.Near(t, "clamp while the reader has bytes in store", m.options[windowClamp], 33_000, 0.001)
	m.waiting = 0
	r.adjust(megabyte, traffic{bytes: megabyte, elapsed: time.Second, atLimit: true})
	testkit.Near(t, "clamp when it has none for a moment", m.options[windowClamp], 40_500, 0.001)
	r.adjust(megabyte, steady(megabyte))
	testkit.Near(t, "clamp below the limit", m.options[windowClamp], 60_000, 0.001)
}

func TestABurstWithinTheLimitIsNoSurplus(t *testing.T) {
	m := newModel()
	r := newReceiver(m, smallRmem)
	r.adjust(3*megabyte, steady(3*megabyte))
	m.waiting = 150_000
	r.adjust(3*megabyte, traffic{bytes: 4000, elapsed: 25 * ms})
	testkit.Near(t, "clamp", m.options[windowClamp], 180_000, 0.001)
}

func TestABufferThatGrewBeyondRmemMax(t *testing.T) {
	const grown = 6 * megabyte
	start := func() (*model, *receiver) {
		m := newModel()
		r := newReceiver(m, smallRmem)
		r.adjust(facts.Unlimited, traffic{})
		m.options[receiveBuffer] = grown
		return m, r
	}
	wantUncut := func(t *testing.T, m *model, kept bool, clamp int) {
		t.Helper()
		if kept || m.options[receiveBuffer] != grown {
			t.Fatalf("kept is %v, and the options are %v", kept, m.options)
		}
		testkit.Near(t, "clamp", m.options[windowClamp], clamp, 0.001)
	}
	t.Run("is cut once its promises are used up and the unread bytes fit", func(t *testing.T) {
		m, r := start()
		wantUncut(t, m, r.adjust(megabyte, steady(megabyte)), 60_000)
		if !locked(m) {
			t.Error("autotuning is still on, and would raise the clamp")
		}
		m.waiting = megabyte
		for range 20 {
			wantUncut(t, m, r.adjust(megabyte, steady(megabyte)), 22_500)
		}
		m.waiting = 1
		for range 40 {
			r.adjust(megabyte, steady(megabyte))
		}
		if !r.adjust(megabyte, steady(megabyte)) {
			t.Error("the limit is not kept")
		}
		testkit.Near(t, "window", m.window(), 60_000, 0.001)
	})
	t.Run("is not cut below what is unread", func(t *testing.T) {
		m, r := start()
		for range 60 {
			if r.adjust(megabyte, steady(megabyte)); r.window == smallRmem {
				break
			}
		}
		m.waiting = megabyte
		wantUncut(t, m, r.adjust(megabyte, steady(megabyte)), 22_500)
	})
	t.Run("is left to the kernel under a limit that needs it", func(t *testing.T) {
		m, r := start()
		m.options[windowClamp] = grown
		wantUncut(t, m, r.adjust(50*megabyte, steady(1000)), grown/2)
	})
	t.Run("still fills no faster than the limit, until that is lifted", func(t *testing.T) {
		m, r := start()
		m.waiting = megabyte
		wantUncut(t, m, r.adjust(50*megabyte, traffic{bytes: 50 * megabyte, elapsed: time.Second, atLimit: true}), 1_775_000)
		wantUncut(t, m, r.adjust(facts.Unlimited, traffic{}), grown)
	})
	t.Run("is handed back when the limit is lifted", func(t *testing.T) {
		m, r := start()
		r.adjust(megabyte, steady(megabyte))
		wantUncut(t, m, r.adjust(facts.Unlimited, traffic{}), grown)
		if locked(m) {
			t.Error("autotuning is off")
		}
	})
}

func TestWithoutARoundTripTheKernelKeepsTheBuffer(t *testing.T) {
	m := newModel()
	m.receiveRTT, m.untimed = 0, true
	setFirstWindow(m, LeastWindow)
	if kept := newReceiver(m, smallRmem).adjust(megabyte, steady(40_000)); kept || locked(m) || m.window() < defaultWindow {
		t.Errorf("kept is %v, and the options are %v", kept, m.options)
	}
}
