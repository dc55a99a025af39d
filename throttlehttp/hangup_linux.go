package throttlehttp

import (
	"syscall"
	"unsafe"
)

// peerClosed reports whether the other end of a socket has closed, half-closed or reset it, even behind unread bytes.
func peerClosed(fd uintptr) bool {
	// Package syscall lacks POLLRDHUP, which has the same value as EPOLLRDHUP. Errors are always reported.
	poll := struct {
		fd              int32
		events, revents int16
	}{fd: int32(fd), events: syscall.EPOLLRDHUP}
	var noWait syscall.Timespec
	_, _, _ = syscall.Syscall6(syscall.SYS_PPOLL,
		uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return poll.revents != 0
}
