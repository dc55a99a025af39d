package sys

import (
	"io"
	"math"
	"net"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/throttle/throttle/internal/clock"
)

// names holds the level and the number of each option. Package syscall lacks the newer ones.
var names = [...]struct{ level, number int }{
	maxPacingRate:   {syscall.SOL_SOCKET, 47},
	notSentLowWater: {syscall.IPPROTO_TCP, 25},
	receiveBuffer:   {syscall.SOL_SOCKET, syscall.SO_RCVBUF},
	receiveLowWater: {syscall.SOL_SOCKET, syscall.SO_RCVLOWAT},
	bufferLock:      {syscall.SOL_SOCKET, 72},
	protocol:        {syscall.SOL_SOCKET, syscall.SO_PROTOCOL},
	windowClamp:     {syscall.IPPROTO_TCP, syscall.TCP_WINDOW_CLAMP},
}

// rawInfo is struct tcp_info as far as tcpi_rcv_wnd, which Linux 6.2 added. An older kernel leaves the last fields
// alone, and must reach tcpi_min_rtt, as Linux 4.6 does.
type rawInfo struct {
	syscall.TCPInfo
	_                               [2]uint64
	bytesAcked, bytesReceived       uint64
	_, segmentsIn                   uint32
	notSent, minRTT                 uint32
	dataSegmentsIn, dataSegmentsOut uint32
	_                               [18]uint32
	receiveWindow                   uint32
}

// hasTimestamps is the bit TCPI_OPT_TIMESTAMPS of tcpi_options.
const hasTimestamps = 1

// leastRTT returns the least round trip. A download may have only the sample of its handshake, which a queue has
// lengthened, so the receiver's own estimate counts too. That can be short by a millisecond.
func (i *rawInfo) leastRTT() time.Duration {
	switch {
	case i.minRTT == math.MaxUint32: // there has been no sample
		return microseconds(i.Rcv_rtt)
	case i.Rcv_rtt == 0:
		return microseconds(i.minRTT)
	}
	return min(microseconds(i.minRTT), microseconds(i.Rcv_rtt)+time.Millisecond)
}

func microseconds(n uint32) time.Duration { return time.Duration(n) * time.Microsecond }

// A kernelSocket is a socket that is reached through system calls. It is not safe for concurrent use.
type kernelSocket struct {
	raw     syscall.RawConn
	windows windowTimer

	// The arguments and the result of the present call are kept here, so that a call allocates nothing.
	call    func(fd uintptr)
	trap    uintptr
	level   int
	number  int
	value   int32
	rawInfo rawInfo
	size    uint32
	errno   syscall.Errno
}

func newKernelSocket(raw syscall.RawConn) *kernelSocket {
	s := &kernelSocket{raw: raw}
	s.call = func(fd uintptr) {
		level, number := uintptr(s.level), uintptr(s.number)
		switch {
		case s.trap == syscall.SYS_IOCTL:
			_, _, s.errno = syscall.Syscall(s.trap, fd, number, uintptr(unsafe.Pointer(&s.value)))
		case s.trap == sysSetsockopt:
			_, _, s.errno = syscall.Syscall6(s.trap, fd, level, number, uintptr(unsafe.Pointer(&s.value)), 4, 0)
		case s.size == 4:
			_, _, s.errno = syscall.Syscall6(s.trap, fd, level, number, uintptr(unsafe.Pointer(&s.value)), uintptr(unsafe.Pointer(&s.size)), 0)
		default:
			_, _, s.errno = syscall.Syscall6(s.trap, fd, level, number, uintptr(unsafe.Pointer(&s.rawInfo)), uintptr(unsafe.Pointer(&s.size)), 0)
		}
	}
	return s
}

func (s *kernelSocket) do(trap uintptr, level, number int) bool {
	s.trap, s.level, s.number = trap, level, number
	return s.raw.Control(s.call) == nil && s.errno == 0
}

func (s *kernelSocket) get(o option) (int, bool) {
	s.value, s.size = 0, 4
	ok := s.do(sysGetsockopt, names[o].level, names[o].number)
	return int(s.value), ok
}

func (s *kernelSocket) set(o option, value int) bool {
	s.value = int32(value)
	return s.do(sysSetsockopt, names[o].level, names[o].number)
}

func (s *kernelSocket) unread() int {
	s.value = 0
	s.do(syscall.SYS_IOCTL, 0, syscall.TIOCINQ)
	return int(s.value)
}

func (s *kernelSocket) info() (tcpInfo, bool) {
	const least = uint32(unsafe.Offsetof(rawInfo{}.dataSegmentsIn))
	s.size = uint32(unsafe.Sizeof(rawInfo{}))
	if !s.do(sysGetsockopt, syscall.IPPROTO_TCP, syscall.TCP_INFO) || s.size < least {
		return tcpInfo{}, false
	}
	return s.interpret(), true
}

// interpret returns what the last TCP_INFO means.
func (s *kernelSocket) interpret() tcpInfo {
	i := &s.rawInfo
	info := tcpInfo{
		sendSegment: int(i.Snd_mss), receiveSegment: int(i.Rcv_mss), allowedSegment: int(i.Advmss),
		unsent: int(i.notSent),
		minRTT: i.leastRTT(),
	}
	timesWindow := uintptr(s.size) >= unsafe.Offsetof(i.receiveWindow)+unsafe.Sizeof(i.receiveWindow)
	if timesWindow {
		now := clock.Monotonic()
		info.windowRTT = s.windows.update(progress{
			at: now, arrived: now - time.Duration(i.Last_data_recv)*time.Millisecond,
			received: int64(i.bytesReceived), window: int(i.receiveWindow), segment: info.receiveSegment,
		})
	}
	info.receiveRTT = microseconds(i.Rcv_rtt)
	if i.Options&hasTimestamps == 0 {
		info.receiveRTT, info.untimed = info.windowRTT, !timesWindow
	}
	return info
}

func (s *kernelSocket) isTCP() bool {
	_, ok := s.info()
	return ok
}

// maxReceiveBuffer returns net.core.rmem_max, or zero. It asks with a socket of its own, because the answer is the size
// that the socket is left with, and because a container may have no /proc/sys/net/core.
var maxReceiveBuffer = sync.OnceValue(func() int {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer func() { _ = syscall.Close(fd) }()
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_RCVBUF, math.MaxInt32)
	size, _ := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_RCVBUF)
	return size / 2
})

// writable polls a socket once. That also has the kernel announce when it becomes writable, which the runtime waits for.
func writable(fd uintptr) bool {
	const pollOut = 4
	poll := struct {
		fd               int32
		events, returned int16
	}{fd: int32(fd), events: pollOut}
	var now syscall.Timespec
	ready, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return ready > 0 || errno != 0
}

// tcpConn is a *net.TCPConn, or the wrapper in which its WriteTo passes it on.
type tcpConn interface {
	syscall.Conn
	SetNoDelay(bool) error
	LocalAddr() net.Addr
}

// received returns a function that counts the bytes waiting in r, if that is a TCP socket. On error it counts none, and the
// next read reports that.
func received(r io.Reader) func() int64 {
	c, ok := r.(tcpConn)
	if !ok {
		return nil
	}
	raw, err := c.SyscallConn()
	if err != nil {
		return nil
	}
	s := newKernelSocket(raw)
	return func() int64 { return int64(s.unread()) }
}
