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
	// Loopback reorders nothing, so this is the offset of tcpi_rcv_ooopack in linux/tcp.h.
	testkit.Near(t, "offset of the packets out of order", int(unsafe.Offsetof(rawInfo{}.outOfOrder)), 224, 0)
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
