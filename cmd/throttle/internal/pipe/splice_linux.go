package pipe

import (
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
)

var widen sync.Once

// spliceToPipe moves as much of r as it can without a copy, and returns how much that was.
func spliceToPipe(pipe *os.File, r io.Reader) (total int64) {
	part, ok := r.(*io.LimitedReader)
	if !ok {
		return 0
	}
	src, ok := part.R.(*os.File)
	if !ok {
		return 0
	}
	// A pipe holds 64 KiB by default, and each time it fills costs two context switches.
	widen.Do(func() { _, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, throttle.MiB) })
	for part.N > 0 {
		n, err := unix.Splice(int(src.Fd()), nil, int(pipe.Fd()), nil, int(part.N), 0)
		if n <= 0 || err != nil {
			break
		}
		part.N, total = part.N-int64(n), total+int64(n) //nolint:unconvert // n is an int on 32-bit systems
	}
	return total
}
