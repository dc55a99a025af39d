//go:build unix && !aix && (!solaris || illumos)

package quota

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"

	"github.com/throttle/throttle/internal/statefile"
)

// tryLock takes the lock of a file, or returns a lockedError.
func tryLock(file *os.File) (unlock func(), err error) {
	fd := int(file.Fd())
	switch err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK), errors.Is(err, syscall.EINTR):
		return nil, lockedError{file.Name()}
	case err != nil:
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	// Closing would not do, since a child that is being started has the descriptor too.
	return func() { _ = syscall.Flock(fd, syscall.LOCK_UN) }, nil
}

// publish gives the file temp the name path, and fails with fs.ErrExist if that is taken.
func publish(temp, path string) error {
	if err := statefile.Publish(temp, path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	return renameIfFree(temp, path)
}

// renaming keeps the files that one server makes at the same time from competing for the lock of their directory.
var renaming sync.Mutex

// renameIfFree is publish for a file system without hard links. A rename would replace a file that another process has just
// made, so it happens under the lock of the directory.
func renameIfFree(temp, path string) error {
	renaming.Lock()
	defer renaming.Unlock()
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	unlock, err := tryLock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist
	}
	return os.Rename(temp, path)
}

// lockHolder names the process that has the lock of path, which only Linux tells.
func lockHolder(path string) string {
	var stat syscall.Stat_t
	if locks, err := os.ReadFile("/proc/locks"); err == nil && syscall.Stat(path, &stat) == nil {
		if m := regexp.MustCompile(fmt.Sprintf(`FLOCK +\w+ +\w+ +(\d+) \w+:\w+:%d `, stat.Ino)).FindSubmatch(locks); m != nil {
			return "process " + string(m[1])
		}
	}
	return "another process"
}
