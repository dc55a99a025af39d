package sys

import "syscall"

// DirectAlignment returns what the size of a call to f has to be a multiple of, or zero unless f uses direct I/O.
func DirectAlignment(f syscall.Conn) (align int) {
	// The kernel wants the device's logical block size, which is 512 or 4,096 bytes.
	const block = 4096
	raw, err := f.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_GETFL, 0)
		if errno == 0 && flags&syscall.O_DIRECT != 0 {
			align = block
		}
	})
	return align
}
