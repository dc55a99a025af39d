//go:build unix

package console

import (
	"os"

	"golang.org/x/sys/unix"
)

// mayDraw reports whether a status line would overwrite nothing of another program's. That is not so while this job is
// in the background, or while echo is off, as it is at a password prompt and in a pager.
func mayDraw(terminal *os.File) bool {
	if InBackground(terminal) {
		return false
	}
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), getTermios)
	return err != nil || modes.Lflag&unix.ECHO != 0
}

// InBackground reports whether another job has the terminal.
func InBackground(terminal *os.File) bool {
	own, _ := unix.Getpgid(0)
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != own
}
