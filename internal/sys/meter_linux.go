package sys

import (
	"errors"
	"syscall"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// A Meter reads the measurements of one TCP socket. It is not safe for concurrent use.
type Meter struct {
	socket  *kernelSocket
	emptyAt time.Duration // when the reader was last seen to keep up
}

// NewMeter returns a Meter for c. The error is errors.ErrUnsupported if the system measures nothing on it.
func NewMeter(c syscall.Conn) (*Meter, error) {
	raw, err := c.SyscallConn()
	if err == nil {
		err = raw.Control(func(uintptr) {}) // fails if c is closed
	}
	if err != nil {
		return nil, err
	}
	s := newKernelSocket(raw)
	if !s.isTCP() {
		return nil, errors.ErrUnsupported
	}
	s.windows.short = true
	return &Meter{socket: s}, nil
}

// Read reports false once the socket is closed.
func (m *Meter) Read() (Reading, bool) {
	info, ok := m.socket.info()
	raw := &m.socket.rawInfo
	info.receiveRTT = m.receiveRTT(info, m.socket.unread(), clock.Monotonic())
	return Reading{
		RTT: microseconds(raw.Rtt), MinRTT: info.minRTT, ReceiveRTT: info.receiveRTT, ReceiveUntimed: info.untimed,
		Acked: int64(raw.bytesAcked), Received: int64(raw.bytesReceived),
		SegmentsIn: raw.segmentsIn, DataSegmentsOut: raw.dataSegmentsOut,
	}, ok
}

// receiveRTT makes up for Linux, which does not raise its estimate while bytes are unread. Under a limit that is most of the
// time. But then the window is what holds the peer back, so the time that it takes to fill is the round trip, plus
// the readDelay for which shaping sizes it.
func (m *Meter) receiveRTT(info tcpInfo, unread int, now time.Duration) time.Duration {
	if unread <= 2*info.receiveSegment {
		m.emptyAt = now
	}
	if now-m.emptyAt < info.windowRTT {
		return info.receiveRTT
	}
	return max(info.receiveRTT, info.windowRTT-readDelay)
}
