//go:build !linux

package shape

import (
	"syscall"
)

// Sending returns nil on this system.
func Sending(syscall.Conn, bool, Source) *Shaper { return nil }

// Receiving returns nil on this system.
func Receiving(syscall.Conn, Source, func(int64) int) *Shaper { return nil }

// Writing returns nil on this system.
func Writing(syscall.Conn, Source) *Shaper { return nil }

// ShrinkFirstWindow does nothing on this system.
func ShrinkFirstWindow(syscall.RawConn) error { return nil }

// Drain does nothing on this system.
func Drain(syscall.Conn) {}
