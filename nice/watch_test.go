package nice

import (
	"errors"
	"net/netip"
	"strings"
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
		testkit.OK(list.add(s.read, host(1), (*watch).sent))
		for range acks {
			s.RTT += (75*ms - s.RTT) / 8
		}
		// The peer also sends data, whose segments acknowledge nothing new.
		s.Acked, s.DataSegmentsOut, s.SegmentsIn = 1448, acks, acks+50
		testkit.Near(t, "delay", list.read()[1].delay, 75*ms, 0.001) // after the handshake
	}
}

func TestUndoingTheSmoothingGivesNoFalseBaseDelay(t *testing.T) {
	var list watchList
	s := newSocket(25 * ms)
	s.RTT = 100 * ms
	testkit.OK(list.add(s.read, host(1), (*watch).sent))
	s.RTT, s.Acked, s.DataSegmentsOut, s.SegmentsIn = 80*ms, 1448, 1, 1 // more samples came than were counted
	testkit.Near(t, "delay", list.read()[1].delay, 25*ms, 0)
}

func TestAnIdleConnectionGivesNoSample(t *testing.T) {
	var list watchList
	s := newSocket(25 * ms)
	testkit.OK(list.add(s.read, host(1), (*watch).sent))
	testkit.OK(list.add(s.read, host(1), (*watch).received))
	list.read()
	testkit.Near(t, "samples", len(list.read()), 0, 0)
}

func TestAConnectionThatClosesUnreadGivesItsHandshake(t *testing.T) {
	for receiving, direction := range map[bool]sampler{false: (*watch).sent, true: (*watch).received} {
		var list watchList
		for _, roundTrip := range []time.Duration{25 * ms, 90 * ms, 60 * ms} {
			s := newSocket(roundTrip)
			testkit.OK(list.add(s.read, host(1), direction))
			s.closed = true
		}
		want := sample{path: list.paths[host(1)], delay: 60 * ms, receiving: receiving}
		if got := list.read(); len(got) != 1 || got[0] != want {
			t.Errorf("the samples are %+v, want %+v", got, want)
		}
	}
}

func TestShortConnectionsRaiseTheRate(t *testing.T) {
	testkit.Virtual(t, "", func(t *testing.T) {
		l := testkit.Must(New(1_000_000))
		l.beginSteering()
		for time.Since(l.start) < 5*time.Second {
			s := newSocket(25 * ms)
			testkit.OK(l.watched.add(s.read, host(1), (*watch).sent))
			testkit.Must(l.Take(t.Context(), 1000))
			s.closed = true
		}
		testkit.Within(t, "rate", l.Rate(), 500_000, 1_000_000)
	})
}

func TestOnlyTheWritesOfAnUntimedConnectionAreWatched(t *testing.T) {
	var list watchList
	s := newSocket(25 * ms)
	s.ReceiveUntimed = true
	err := list.add(s.read, host(1), (*watch).received)
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "timestamps") {
		t.Errorf("for reads, got %v", err)
	}
	testkit.Near(t, "samples", len(list.read()), 0, 0)
	testkit.OK(list.add(s.read, host(1), (*watch).sent))
	testkit.Near(t, "watches", len(list.watches), 1, 0)
}

func TestAHostKeepsItsPathForItsNextConnection(t *testing.T) {
	var list watchList
	first := newSocket(25 * ms)
	testkit.OK(list.add(first.read, host(1), (*watch).sent))
	first.closed = true
	before := list.read()[0].path
	testkit.OK(list.add(newSocket(200*ms).read, host(1), (*watch).sent))
	if list.read()[0].path != before {
		t.Error("the second connection has a new path")
	}
}

func TestAConnectionWithoutARoundTripGivesNoSample(t *testing.T) {
	var list watchList
	s := newSocket(0)
	testkit.OK(list.add(s.read, host(1), (*watch).sent))
	testkit.OK(list.add(s.read, host(1), (*watch).received))
	s.Acked, s.Received = 1, 1
	testkit.Near(t, "samples", len(list.read()), 0, 0)
}

func TestClosedConnectionsAndTheirHostsAreForgotten(t *testing.T) {
	var list watchList
	stays := newSocket(25 * ms)
	testkit.OK(list.add(stays.read, host(0), (*watch).sent))
	for i := range 10_000 { // nothing reads the list meanwhile, as when the limiter is idle
		s := newSocket(25 * ms)
		testkit.OK(list.add(s.read, host(1+i), (*watch).sent))
		s.closed = true
	}
	testkit.Within(t, "connections", len(list.watches), 1, 3)
	testkit.Within(t, "hosts", len(list.paths), 1, 1010)
	testkit.Within(t, "handshakes", len(list.handshakes), 1, 1010)
	if list.read(); len(list.watches) != 1 || list.paths[host(0)] != list.watches[0].path {
		t.Errorf("%d connections are left, want the open one with its path", len(list.watches))
	}
}

func TestManySocketsAreReadLessOften(t *testing.T) {
	testkit.Virtual(t, "", func(t *testing.T) {
		l, reads := testkit.Must(New(1000)), 0
		for range 10_000 {
			testkit.OK(l.watched.add(func() (sys.Reading, bool) { reads++; return sys.Reading{}, true }, host(1), (*watch).sent))
		}
		l.beginSteering()
		for reads = 0; time.Since(l.start) < 10*second; {
			testkit.Must(l.Take(t.Context(), 10))
		}
		testkit.Near(t, "reads a second", reads/10, 20_000, 0.05)
	})
}
