package sys

import (
	"io"
	"net"
	"testing"
	"time"
	"unsafe"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAMeterReadsTheKernelsCounts(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	near, far := testkit.TCPPair(t)
	sender, receiver := testkit.Must(NewMeter(near.(*net.TCPConn))), testkit.Must(NewMeter(far.(*net.TCPConn)))
	if !receiver.socket.windows.short {
		t.Error("the meter times whole windows, whose noise looks like a queue")
	}
	before, _ := sender.Read()
	for range 3 {
		testkit.Must(near.Write(make([]byte, 1000)))
		testkit.Must(io.ReadFull(far, make([]byte, 1000)))
	}
	testkit.Eventually(t, "all is acknowledged", func() bool { now, _ := sender.Read(); return now.Acked-before.Acked == 3000 })
	sent, _ := sender.Read()
	received, _ := receiver.Read()
	testkit.Within(t, "segments of data", int(sent.DataSegmentsOut), 3, 6)
	testkit.Within(t, "acknowledgements", int(sent.SegmentsIn-before.SegmentsIn), 1, 6)
	testkit.Within(t, "least round trip", sent.MinRTT, time.Microsecond, sent.RTT)
	testkit.Near(t, "bytes received", received.Received, 3000, 0)
	// An older kernel does not fill it in, so this is the offset of tcpi_rcv_wnd in linux/tcp.h.
	testkit.Near(t, "offset of the receive window", int(unsafe.Offsetof(rawInfo{}.receiveWindow)), 232, 0)
	testkit.OK(near.Close())
	if _, open := sender.Read(); open {
		t.Error("a closed socket was read")
	}
}

func TestTheReceiversRoundTripCorrectsAHandshakeThatWasQueued(t *testing.T) {
	raw := rawInfo{minRTT: 200_000}
	raw.Rcv_rtt = 25_000
	testkit.Near(t, "least round trip", raw.leastRTT(), 26*time.Millisecond, 0)
}

func TestTheSourceOfTheReceiversRoundTrip(t *testing.T) {
	const timestamps, otherOptions = 1, 2 | 4 // as in linux/tcp.h
	for name, c := range map[string]struct {
		options uint8
		size    uint32 // of struct tcp_info
		want    time.Duration
		untimed bool
	}{
		"the kernel's, with timestamps":    {timestamps | otherOptions, 232, 25 * ms, false},
		"the window's, without":            {otherOptions, 236, 200 * ms, false},
		"none, if the window is not known": {otherOptions, 232, 0, true},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			s := kernelSocket{size: c.size, rawInfo: rawInfo{bytesReceived: 1, receiveWindow: 14_600}}
			s.rawInfo.Options, s.rawInfo.Rcv_rtt, s.rawInfo.Rcv_mss = c.options, 25_000, 1
			s.interpret()
			time.Sleep(200 * ms)
			s.rawInfo.bytesReceived += 14_600
			info := s.interpret()
			if info.receiveRTT != c.want || info.untimed != c.untimed {
				t.Errorf("got %+v, want a round trip of %v, and untimed %v", info, c.want, c.untimed)
			}
		})
	}
}

func TestTheWindowIsTimedOnlyWhileTheReaderIsBehind(t *testing.T) {
	var m Meter
	info := tcpInfo{receiveSegment: 1448, receiveRTT: 25 * ms, windowRTT: 200 * ms}
	testkit.Near(t, "a slow peer", m.receiveRTT(info, 1448, time.Second), 25*ms, 0)
	testkit.Near(t, "its burst", m.receiveRTT(info, 50_000, 1100*ms), 25*ms, 0)
	testkit.Near(t, "a queue", m.receiveRTT(info, 50_000, 1200*ms), 195*ms, 0)
}
