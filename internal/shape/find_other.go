//go:build !linux

package shape

import (
	"syscall"

	"github.com/throttle/throttle/internal/facts"
)

// Sending returns nil on this system.
func Sending(syscall.Conn, bool, facts.Source) *Shaper { return nil }

// Receiving returns nil on this system.
func Receiving(syscall.Conn, facts.Source) *Shaper { return nil }

// Writing returns nil on this system.
func Writing(syscall.Conn, facts.Source) *Shaper { return nil }

// ShrinkFirstWindow does nothing on this system.
func ShrinkFirstWindow(syscall.RawConn) error { return nil }

// Drain does nothing on this system.
func Drain(syscall.Conn) {}
