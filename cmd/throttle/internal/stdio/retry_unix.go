//go:build unix

package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// awaitRetry reports whether err only says that f was not ready, and then waits until it is.
func awaitRetry(f *os.File, err error, writing bool) bool {
	if !errors.Is(err, unix.EAGAIN) {
		return false
	}
	ready := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}
	if writing {
		ready[0].Events = unix.POLLOUT
	}
	_, err = unix.Poll(ready, -1)
	return err == nil || errors.Is(err, unix.EINTR)
}
