package testkit

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Dirty returns how many bytes of f are waiting to be written back. It skips the test if the kernel cannot tell.
func Dirty(t testing.TB, f *os.File) int64 {
	var stat unix.Cachestat_t
	if err := unix.Cachestat(uint(f.Fd()), new(unix.CachestatRange), &stat, 0); err != nil {
		t.Skip("cachestat needs Linux 6.5: ", err)
	}
	return int64(stat.Dirty) * int64(os.Getpagesize())
}
