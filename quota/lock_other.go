//go:build !windows && (!unix || aix || (solaris && !illumos))

package quota

import (
	"errors"
	"fmt"
	"os"
	"runtime"
)

var errNoLocks = fmt.Errorf("a quota needs flock, which %s lacks: %w", runtime.GOOS, errors.ErrUnsupported)

func tryLock(*os.File) (unlock func(), err error) { return nil, errNoLocks }
func publish(_, _ string) error                   { return errNoLocks }
func lockHolder(string) string                    { return "another process" }
