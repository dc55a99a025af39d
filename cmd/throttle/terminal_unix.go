//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// mayDraw reports whether a status line would overwrite nothing of another program's. That is not so while this job is
// in the background, or while echo is off, as it is at a password prompt and in a pager.
func mayDraw(terminal *os.File) bool {
	fd := int(terminal.Fd())
	own, _ := unix.Getpgid(0)
	if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && foreground != own {
		return false
	}
	modes, err := unix.IoctlGetTermios(fd, getTermios)
	return err != nil || modes.Lflag&unix.ECHO != 0
}
