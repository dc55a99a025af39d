package sys

import (
	"errors"
	"syscall"
)

// A Meter reads the measurements of one TCP socket. It is not safe for concurrent use.
type Meter struct{ socket *kernelSocket }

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
	return &Meter{s}, nil
}

// Read reports false once the socket is closed.
func (m *Meter) Read() (Reading, bool) {
	info, ok := m.socket.info()
	raw := &m.socket.rawInfo
	return Reading{
		RTT: microseconds(raw.Rtt), MinRTT: info.minRTT, ReceiveRTT: info.receiveRTT, ReceiveUntimed: info.untimed,
		Acked: int64(raw.bytesAcked), Received: int64(raw.bytesReceived),
		SegmentsIn: raw.segmentsIn, DataSegmentsOut: raw.dataSegmentsOut,
	}, ok
}
