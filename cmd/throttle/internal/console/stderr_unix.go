//go:build unix

package console

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// survivingStderr returns a duplicate of standard error, because Go ends the program for a broken pipe only on the
// descriptors 1 and 2. To ignore SIGPIPE instead would also affect standard output and the programs that we start.
func survivingStderr() *os.File {
	fd, err := unix.Dup(unix.Stderr)
	if err != nil {
		return os.Stderr
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), os.Stderr.Name())
}

// isJournal reports whether f leads to systemd's journal. The variable alone does not tell, since it is inherited by
// commands whose standard error is redirected.
func isJournal(f *os.File) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
