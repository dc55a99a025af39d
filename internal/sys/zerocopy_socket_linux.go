package sys

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// tcpConn is a *net.TCPConn, or the wrapper in which its WriteTo passes it on.
type tcpConn interface {
	syscall.Conn
	SetNoDelay(bool) error
	LocalAddr() net.Addr
}

// received returns a function that counts the bytes waiting in r, if that is a TCP socket.
func received(r io.Reader) func() int64 {
	s, ok := r.(tcpConn)
	if !ok {
		return nil
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return nil
	}
	var n int32
	ask := func(fd uintptr) {
		_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, fd, syscall.TIOCINQ, uintptr(unsafe.Pointer(&n)))
	}
	return func() int64 {
		n = 0 // and stays so on error, which the next read will report
		_ = raw.Control(ask)
		return int64(n)
	}
}
