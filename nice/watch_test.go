package nice

import (
	"net/netip"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/sys"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A socket stands for the kernel's measurements of one connection.
type socket struct {
	sys.Reading
	closed bool
}

func (s *socket) read() (sys.Reading, bool) { return s.Reading, !s.closed }

func newSocket(roundTrip time.Duration) *socket {
	return &socket{Reading: sys.Reading{RTT: roundTrip, MinRTT: roundTrip}}
}

func host(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func TestTheKernelsSmoothingIsUndone(t *testing.T) {
	for _, acks := range []uint32{1, 3, 100} {
		var list watchList
		s := newSocket(25 * ms)
		list.add(s.read, host(1), (*watch).sent)
		for range acks {
			s.RTT += (75*ms - s.RTT) / 8
		}
		// The peer also sends data, whose segments acknowledge nothing new.
		s.Acked, s.DataSegmentsOut, s.SegmentsIn = 1448, acks, acks+50
		testkit.Near(t, "delay", list.read()[0].delay, 75*ms, 0.001)
	}
}

func TestUndoingTheSmoothingGivesNoFalseBaseDelay(t *testing.T) {
	var list watchList
	s := newSocket(25 * ms)
	s.RTT = 100 * ms
	list.add(s.read, host(1), (*watch).sent)
	s.RTT, s.Acked, s.DataSegmentsOut, s.SegmentsIn = 80*ms, 1448, 1, 1 // more samples came than were counted
	testkit.Near(t, "delay", list.read()[0].delay, 25*ms, 0)
}

func TestLossesAreSeenInEachDirection(t *testing.T) {
	var list watchList
	s := newSocket(25 * ms)
	list.add(s.read, host(1), (*watch).sent)
	list.add(s.read, host(1), (*watch).received)
	for _, c := range []struct {
		counter *uint32
		want    [2]bool
	}{{&s.Retransmitted, [2]bool{true, false}}, {&s.OutOfOrder, [2]bool{false, true}}} {
		s.Acked, s.Received = s.Acked+1, s.Received+1
		*c.counter++
		if got := list.read(); [2]bool{got[0].loss, got[1].loss} != c.want {
			t.Errorf("the samples are %+v, want the losses %v", got, c.want)
		}
	}
	if got := list.read(); len(got) != 0 {
		t.Errorf("an idle connection gave %+v", got)
	}
}

func TestAFewPacketsOutOfOrderAreNoLoss(t *testing.T) {
	for outOfOrder, want := range map[uint32]bool{20: false, 60: true} {
		var list watchList
		s := newSocket(10 * ms)
		list.add(s.read, host(1), (*watch).received)
		s.Received, s.SegmentsIn, s.OutOfOrder = 1_448_000, 1000, outOfOrder
		if got := list.read()[0].loss; got != want {
			t.Errorf("with %d of 200 in a round trip, loss is %v", outOfOrder, got)
		}
	}
}

func TestAHostKeepsItsBaseDelayForItsNextConnection(t *testing.T) {
	var list watchList
	first := newSocket(25 * ms)
	list.add(first.read, host(1), (*watch).sent)
	first.closed = true
	list.read()
	next := newSocket(200 * ms)
	list.add(next.read, host(1), (*watch).sent)
	next.Acked++
	testkit.Near(t, "base delay", list.read()[0].path.base, 25*ms, 0)
}

func TestAConnectionWithoutARoundTripSetsNoBaseDelay(t *testing.T) {
	var list watchList
	timed, untimed := newSocket(25*ms), newSocket(0)
	list.add(timed.read, host(1), (*watch).sent)
	list.add(untimed.read, host(1), (*watch).sent)
	list.add(untimed.read, host(1), (*watch).received)
	untimed.Acked, untimed.Received = 1, 1
	testkit.Near(t, "samples", len(list.read()), 0, 0)
	testkit.Near(t, "base delay", list.paths[host(1)].base, 25*ms, 0)
}

func TestClosedConnectionsAndTheirHostsAreForgotten(t *testing.T) {
	var list watchList
	stays := newSocket(25 * ms)
	list.add(stays.read, host(0), (*watch).sent)
	for i := range 10_000 { // nothing reads the list meanwhile, as when the limiter is idle
		s := newSocket(25 * ms)
		list.add(s.read, host(1+i), (*watch).sent)
		s.closed = true
	}
	testkit.Within(t, "connections", len(list.watches), 1, 3)
	testkit.Within(t, "hosts", len(list.paths), 1, 1010)
	if list.read(); len(list.watches) != 1 || list.paths[host(0)] != list.watches[0].path {
		t.Errorf("%d connections are left, want the open one with its path", len(list.watches))
	}
}

func TestManySocketsAreReadLessOften(t *testing.T) {
	testkit.Virtual(t, "", func(t *testing.T) {
		l, reads := testkit.Must(New(1000)), 0
		for range 10_000 {
			l.watched.add(func() (sys.Reading, bool) { reads++; return sys.Reading{}, true }, host(1), (*watch).sent)
		}
		l.beginSteering()
		for reads = 0; time.Since(l.start) < 10*second; {
			testkit.Must(l.Take(t.Context(), 10))
		}
		testkit.Near(t, "reads a second", reads/10, 20_000, 0.05)
	})
}
