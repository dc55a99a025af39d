package main

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

const hasTCPInfo = true

// ipBytesSent returns what c has sent so far, with the headers of each segment.
func ipBytesSent(c *net.TCPConn) int64 {
	var info *unix.TCPInfo
	testkit.OK(testkit.Must(c.SyscallConn()).Control(func(fd uintptr) {
		info = testkit.Must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO))
	}))
	return int64(info.Bytes_sent) + int64(info.Segs_out)*segmentHeaders
}
