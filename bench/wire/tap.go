//go:build linux

package main

import (
	"encoding/binary"
	"log"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A tap records what the sender puts on the wire, as it enters the router. Read its fields after close.
type tap struct {
	payload, ipBytes series               // of TCP
	probes           map[uint32]time.Time // the neighbour's packets, by number

	start   time.Time
	capture *capture
}

func newTap(router namespace, start time.Time) *tap {
	t := &tap{probes: map[uint32]time.Time{}, start: start}
	router.do(func() {
		fd := testkit.Must(unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
		testkit.OK(unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
		t.capture = newCapture(fd, t.record)
		all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		device := testkit.Must(net.InterfaceByName(fromSender))
		testkit.OK(unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: device.Index}))
	})
	return t
}

func (t *tap) record(at time.Time, packet []byte) {
	var protocol byte
	var ipHeader, length int
	switch packet[0] >> 4 {
	case 4:
		protocol, ipHeader, length = packet[9], int(packet[0]&0xf)*4, int(binary.BigEndian.Uint16(packet[2:]))
	case 6:
		protocol, ipHeader, length = packet[6], 40, 40+int(binary.BigEndian.Uint16(packet[4:]))
	}
	switch protocol {
	case unix.IPPROTO_TCP:
		headers := ipHeader + int(packet[ipHeader+12]>>4)*4
		payload, perSegment := length-headers, mtu-headers
		// A GSO packet has one set of headers here, but a real link would carry one for each segment.
		segments := max(1, (payload+perSegment-1)/perSegment)
		t.payload.add(at.Sub(t.start), payload)
		t.ipBytes.add(at.Sub(t.start), payload+segments*headers)
	case unix.IPPROTO_UDP:
		const udpHeader = 8
		t.probes[binary.BigEndian.Uint32(packet[ipHeader+udpHeader:])] = at
	}
}

func (t *tap) close() {
	t.capture.stop()
	stats := testkit.Must(unix.GetsockoptTpacketStats(t.capture.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS))
	if stats.Drops > 0 {
		log.Fatalf("the tap missed %d packets, so the figures would be too low: use a quieter machine", stats.Drops)
	}
	testkit.OK(unix.Close(t.capture.fd))
	t.payload.sort()
	t.ipBytes.sort()
}
