//go:build !linux

package sys

import (
	"syscall"
)

// ShapeSending returns nil on this system.
func ShapeSending(syscall.Conn, bool, Limit) *Shaper { return nil }

// ShapeReceiving returns nil on this system.
func ShapeReceiving(syscall.Conn, Limit, func(int64) int) *Shaper { return nil }

// ShapeWriting returns nil on this system.
func ShapeWriting(syscall.Conn, Limit) *Shaper { return nil }

// SetFirstWindow does nothing on this system.
func SetFirstWindow(syscall.RawConn, int) error { return nil }

// Drain does nothing on this system.
func Drain(syscall.Conn) {}
