package pipe

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
)

// widenPipe makes f hold 1 MiB if it is a pipe. It holds 64 KiB by default, and each time it fills costs two context switches.
func widenPipe(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, throttle.MiB) }

// unreadInPipe returns how many bytes wait in f, or zero unless it is a pipe.
func unreadInPipe(f *os.File) (unread int64) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if _, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err == nil {
				n, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
				unread = int64(n)
			}
		})
	}
	return unread
}

// readNow and writeNow move what they can without waiting, which may be nothing. The caller does the rest with an
// ordinary call, which also reports any failure. An ordinary call has the runtime look every 20 µs whether it blocks.
func readNow(f *os.File, p []byte) int  { return moveNow(unix.SYS_PREADV2, f, p) }
func writeNow(f *os.File, p []byte) int { return moveNow(unix.SYS_PWRITEV2, f, p) }

func moveNow(trap uintptr, f *os.File, p []byte) int {
	const presentOffset = ^uintptr(0)
	part := unix.Iovec{Base: unsafe.SliceData(p)}
	part.SetLen(len(p))
	n, _, errno := unix.RawSyscall6(trap, f.Fd(), uintptr(unsafe.Pointer(&part)), 1, presentOffset, presentOffset, unix.RWF_NOWAIT)
	if errno != 0 {
		return 0
	}
	return int(n)
}
