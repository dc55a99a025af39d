package errno

import (
	"syscall"

	"golang.org/x/sys/windows"
)

var (
	// An operation that was under way at the reset may end with the second.
	reset      = []syscall.Errno{windows.WSAECONNRESET, windows.ERROR_NETNAME_DELETED}
	closed     = []syscall.Errno{windows.WSAESHUTDOWN, windows.WSAECONNABORTED}
	brokenPipe = []syscall.Errno{
		windows.ERROR_NO_DATA, windows.ERROR_BROKEN_PIPE, windows.ERROR_PIPE_NOT_CONNECTED,
	}
	outOfDescriptors = []syscall.Errno{windows.WSAEMFILE}
)
