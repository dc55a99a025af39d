//go:build !windows

package errno

import "syscall"

var (
	reset            = []syscall.Errno{syscall.ECONNRESET}
	closed           = []syscall.Errno{syscall.EPIPE}
	brokenPipe       = []syscall.Errno{syscall.EPIPE}
	outOfDescriptors = []syscall.Errno{syscall.EMFILE}
)
