package proxy

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitSegments has the clients of a listener send segments of at most segmentSize.
func limitSegments(listener syscall.RawConn) {
	_ = listener.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, segmentSize)
	})
}

// isDisconnected reports whether c has been reset, or closed by both sides. It may still hold bytes to read. Unlike a
// read or a write, this does not take the error of a reset, which the kernel reports only once.
func isDisconnected(c *net.TCPConn) (closed bool) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := unix.Getpeername(int(fd))
			closed = err != nil
		})
	}
	return closed
}
