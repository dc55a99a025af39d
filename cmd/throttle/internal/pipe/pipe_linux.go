package pipe

import (
	"os"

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
