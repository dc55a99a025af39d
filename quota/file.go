package quota

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/throttle/throttle/internal/statefile"
)

// openFiles bounds the descriptors of all quotas. Without it, thousands of users who wait for one slow disk would use them up.
var openFiles = make(chan struct{}, 128)

// A file is where a record is stored. It is open only during a call.
type file struct {
	path string
	perm fs.FileMode // as last seen, for making it again
}

// A lockedError says that another process, or another limiter, is using the file just now.
type lockedError struct{ path string }

func (e lockedError) Error() string {
	return fmt.Sprintf("%s is locked by %s; if that is stopped, continue or end it", e.path, lockHolder(e.path))
}

func isLocked(err error) bool { return errors.As(err, new(lockedError)) }

// update reads the record under the system's lock, and stores what change makes of it. It does not wait for the lock. If
// there is no file, it makes one from last, unless that has no plan.
//
// A file of version 1 is migrated if last has a plan, and otherwise only read.
func (f *file) update(last record, change func(*record)) (record, error) {
	openFiles <- struct{}{}
	defer func() { <-openFiles }()
	opened, err := f.open()
	if errors.Is(err, fs.ErrNotExist) && !last.plan.IsZero() {
		if err = statefile.Create(linkTarget(f.path), f.perm, encode(last), publish); err == nil {
			opened, err = f.open()
		}
	}
	if err != nil {
		return last, err
	}
	defer func() { _ = opened.Close() }()
	unlock, err := tryLock(opened)
	if err != nil {
		return last, err
	}
	defer unlock()
	return f.rewrite(opened, last.plan, change)
}

func (f *file) open() (*os.File, error) {
	opened, perm, err := statefile.OpenRegular(f.path)
	if err == nil {
		f.perm = perm
	}
	return opened, err
}

func (f *file) rewrite(opened *os.File, known Plan, change func(*record)) (record, error) {
	data := make([]byte, fileSize+1)
	n, err := opened.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return record{}, err
	}
	r, err := decode(data[:n], known)
	if err != nil {
		return r, fmt.Errorf("%s %w", f.path, err)
	}
	migrates := r.plan.IsZero() && !known.IsZero()
	if migrates {
		if r, err = freezeVersion1(opened); err != nil {
			return r, err
		}
		r.plan, r.Size = known, known.size
		r.followPlan(time.Now())
	}
	before := r
	if change(&r); r == before && !migrates || r.plan.IsZero() {
		return r, nil
	}
	if data = encode(r); migrates {
		err = secureMigration(opened, data)
	}
	if err == nil {
		_, err = opened.WriteAt(data, 0)
	}
	return r, err
}

// sync returns once the last update is on the disk. It takes no lock, so a slow disk holds up no other process.
func (f *file) sync() error {
	openFiles <- struct{}{}
	defer func() { <-openFiles }()
	opened, err := f.open()
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

// linkTarget returns the name that path leads to, which need not exist.
func linkTarget(path string) string {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}
