package shape

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// Sending returns a Shaper for writes to a TCP socket, or nil if c is none. Layered says that the bytes pass through
// TLS or the like on their way there.
func Sending(c syscall.Conn, layered bool, source Source) *Shaper {
	s := openTCP(c)
	if s == nil {
		return nil
	}
	shaper := newShaper(newSender(s, layered), source)
	shaper.awaitRoom = func() { _ = s.raw.Write(writable) }
	return shaper
}

// Receiving returns a Shaper for reads from a TCP socket, or nil if c is none or the kernel is too old.
// reserve may be nil. Otherwise it returns a window that the sender gets however little it sends.
func Receiving(c syscall.Conn, source Source, reserve func(limit int64) int) *Shaper {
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
	return newReceivingShaper(r, source)
}

// Writing returns a Shaper for writes to a regular file, or nil if c is none or its writeback cannot be started.
func Writing(c syscall.Conn, source Source) *Shaper {
	f, ok := c.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return nil
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	raw, err := c.SyscallConn()
	if err != nil || !hasWriteback(raw) {
		return nil
	}
	return newShaper(&writeback{start: func() { _ = raw.Control(startWriteback) }}, source)
}

// hasWriteback reports whether sync_file_range has an effect on a file. It succeeds also where it has none: tmpfs and
// ramfs have no disk, overlayfs keeps the pages in a file of the layer below, and ZFS keeps them in a cache of its own.
func hasWriteback(file syscall.RawConn) bool {
	const tmpfs, ramfs, overlayfs, zfs = 0x01021994, 0x858458f6, 0x794c7630, 0x2fc12fc1
	var system syscall.Statfs_t
	_ = file.Control(func(fd uintptr) { _ = syscall.Fstatfs(int(fd), &system) })
	return !slices.Contains([]uint32{tmpfs, ramfs, overlayfs, zfs}, uint32(system.Type))
}

// ShrinkFirstWindow makes the first receive window of a TCP socket small. Call it before connecting, or on a listener.
// It returns an error only for a Multipath TCP socket, which does not allow that.
func ShrinkFirstWindow(raw syscall.RawConn) error {
	const tcp, multipath = syscall.IPPROTO_TCP, 262
	s := newKernelSocket(raw)
	switch p, _ := s.get(protocol); p {
	case tcp:
		shrinkFirstWindow(s)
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
