//go:build !linux

package sys

import "syscall"

// DirectAlignment returns zero, because only Linux tells whether a file uses direct I/O.
func DirectAlignment(syscall.Conn) int { return 0 }

// RecordSize returns zero on this system.
func RecordSize(syscall.Conn) int { return 0 }
