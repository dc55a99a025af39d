package sys

import "syscall"

// startWriteback calls sync_file_range with SYNC_FILE_RANGE_WRITE on the whole file. Here the flags come first.
func startWriteback(fd uintptr) {
	_, _, _ = syscall.Syscall6(syscall.SYS_ARM_SYNC_FILE_RANGE, fd, 2, 0, 0, 0, 0)
}
