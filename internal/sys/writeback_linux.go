//go:build !arm

package sys

import "syscall"

// startWriteback calls sync_file_range with SYNC_FILE_RANGE_WRITE on the whole file, which does not wait for the disk.
func startWriteback(fd uintptr) { _ = syscall.SyncFileRange(int(fd), 0, 0, 2) }
