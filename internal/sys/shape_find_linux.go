package sys

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// ShapeSending returns a Shaper for writes to a TCP socket, or nil if c is none. Layered says that the bytes pass through
// TLS or the like on their way there.
func ShapeSending(c syscall.Conn, layered bool, limiter Limit) *Shaper {
	s := openTCP(c)
	if s == nil {
		return nil
	}
	shaper := newShaper(newSender(s, layered), limiter)
	shaper.awaitRoom = func() { _ = s.raw.Write(writable) }
	return shaper
}

// ShapeReceiving returns a Shaper for reads from a TCP socket, or nil if c is none or the kernel is too old. Unless reserve
// is nil, it returns a window that the sender gets however little it sends.
func ShapeReceiving(c syscall.Conn, limiter Limit, reserve func(limit int64) int) *Shaper {
	s := openTCP(c)
	if s == nil {
		return nil
	}
	r := newReceiver(s, maxReceiveBuffer())
	if r == nil {
		return nil
	}
	if reserve != nil {
		r.reserve = reserve
	}
	return newShaper(r, limiter)
}

// ShapeWriting returns a Shaper for writes to a regular file, or nil if c is none or sync_file_range has no effect on it.
// That succeeds also where it has none: tmpfs and ramfs have no disk, overlayfs keeps the pages in a file of the layer
// below, and ZFS keeps them in a cache of its own.
func ShapeWriting(c syscall.Conn, limiter Limit) *Shaper {
	const tmpfs, ramfs, overlayfs, zfs = 0x01021994, 0x858458f6, 0x794c7630, 0x2fc12fc1
	if f, ok := c.(File); !ok || !isRegular(f) || isOn(f, tmpfs, ramfs, overlayfs, zfs) {
		return nil
	}
	return newShaper(&writeback{start: func() { control(c, startWriteback) }}, limiter)
}

// SetFirstWindow sets the first receive window of a TCP socket, and leaves it free to grow. Call it before connecting, or
// on a listener. It returns an error only for a Multipath TCP socket, which does not allow that.
func SetFirstWindow(raw syscall.RawConn, window int) error {
	const tcp, multipath = syscall.IPPROTO_TCP, 262
	s := newKernelSocket(raw)
	switch p, _ := s.get(protocol); p {
	case tcp:
		setFirstWindow(s, window)
	case multipath:
		return errors.New("throttle: the window of a Multipath TCP socket cannot be shaped; use plain TCP")
	}
	return nil
}

// Drain waits until pacing no longer holds back bytes that were written to c, which a reset would discard. It gives up
// after two seconds, since the peer may not be reading.
func Drain(c syscall.Conn) {
	const poll, closed = 5 * time.Millisecond, 7 // TCP_CLOSE
	s := openTCP(c)
	for waited := time.Duration(0); s != nil && waited < 4*drainTime; waited += poll {
		if info, ok := s.info(); !ok || info.unsent == 0 || s.rawInfo.State == closed {
			return
		}
		_ = clock.Sleep(context.Background(), poll)
	}
}

func openTCP(c syscall.Conn) *kernelSocket {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil
	}
	if s := newKernelSocket(raw); s.isTCP() {
		return s
	}
	return nil
}
