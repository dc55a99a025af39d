package quota

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"github.com/throttle/throttle/internal/statefile"
)

var (
	kernel32     = syscall.NewLazyDLL("kernel32.dll")
	lockFileEx   = kernel32.NewProc("LockFileEx")
	unlockFileEx = kernel32.NewProc("UnlockFileEx")
)

// tryLock takes the lock of a file, or returns a lockedError. It locks a byte past the end, since Windows would otherwise
// keep a backup from reading the file.
func tryLock(file *os.File) (unlock func(), err error) {
	const exclusiveAtOnce, lockViolation = 3, syscall.Errno(33)
	handle, at := file.Fd(), &syscall.Overlapped{Offset: 1 << 30}
	switch ok, _, err := lockFileEx.Call(handle, exclusiveAtOnce, 0, 1, 0, uintptr(unsafe.Pointer(at))); {
	case ok != 0:
		return func() { _, _, _ = unlockFileEx.Call(handle, 0, 1, 0, uintptr(unsafe.Pointer(at))) }, nil
	case errors.Is(err, lockViolation):
		return nil, lockedError{file.Name()}
	default:
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
}

func publish(temp, path string) error { return statefile.Publish(temp, path) }

func lockHolder(string) string { return "another process" }
