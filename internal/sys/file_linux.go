package sys

import (
	"slices"
	"syscall"
)

// DirectAlignment returns what the size of a call to f has to be a multiple of, or zero unless f uses direct I/O.
func DirectAlignment(f syscall.Conn) (align int) {
	// The kernel wants the device's logical block size, which is 512 or 4,096 bytes.
	const block = 4096
	control(f, func(fd uintptr) {
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_GETFL, 0)
		if errno == 0 && flags&syscall.O_DIRECT != 0 {
			align = block
		}
	})
	return align
}

// RecordSize returns the size of a call that must not be cut, or zero. A file in /proc or /sys may give its text only to
// the first read, and takes each write for a whole value.
func RecordSize(f syscall.Conn) int {
	const proc, sysfs = 0x9fa0, 0x62656572
	if isOn(f, proc, sysfs) {
		return pageSize
	}
	return 0
}

// isOn reports whether a file is on one of the given types of file system.
func isOn(f syscall.Conn, types ...uint32) bool {
	var system syscall.Statfs_t
	control(f, func(fd uintptr) { _ = syscall.Fstatfs(int(fd), &system) })
	return slices.Contains(types, uint32(system.Type))
}

// control calls do with the descriptor of c, unless that is closed.
func control(c syscall.Conn, do func(fd uintptr)) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(do)
	}
}
