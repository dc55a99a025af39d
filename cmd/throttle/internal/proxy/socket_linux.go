package proxy

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/sys"
)

// sizeNewClients has the new clients of a listener send segments of at most the given size, into a window of the given size.
// A buffer that is set after Accept is offered only as bytes arrive, which is too late for a client that writes and closes.
func sizeNewClients(listener syscall.Conn, segment, window int) {
	control(listener, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, segment) })
	if raw, err := listener.SyscallConn(); err == nil {
		_ = sys.SetFirstWindow(raw, window)
	}
}

// isDisconnected reports whether c has been reset, or closed by both sides. It may still hold bytes to read. Unlike a
// read or a write, this does not take the error of a reset, which the kernel reports only once.
func isDisconnected(c *net.TCPConn) (closed bool) {
	control(c, func(fd int) {
		_, err := unix.Getpeername(fd)
		closed = err != nil
	})
	return closed
}

// mayHaveUnsent reports whether the peer of c may have bytes that it has yet to send, given that read bytes have just
// been read. It sends at once what fits into both our window and its first congestion window, and the rest later.
func mayHaveUnsent(c *net.TCPConn, read int) (may bool) {
	control(c, func(fd int) {
		unread, _ := unix.IoctlGetInt(fd, unix.SIOCINQ)
		buffer, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		info, _ := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		segment := int(info.Advmss)
		window := buffer/2 - 2*segment // the kernel offers half of a buffer, in whole segments, and a little late
		may = read+unread >= max(2*segmentSize, min(window, firstSegments*segment))
	})
	return may
}

// isStalled reports whether c has bytes to send, and has sent none for failTimeout.
func isStalled(c *net.TCPConn) (stalled bool) {
	control(c, func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		stalled = err == nil && info.Notsent_bytes > 0 && int64(info.Last_data_sent) >= failTimeout.Milliseconds()
	})
	return stalled
}

func control(c syscall.Conn, do func(fd int)) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}
