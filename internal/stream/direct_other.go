//go:build !linux

package stream

import "syscall"

// directAlignment returns zero, because only Linux tells whether a file uses direct I/O.
func directAlignment(syscall.Conn) int { return 0 }
