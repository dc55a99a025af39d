//go:build !linux

package sys

import (
	"syscall"

	"github.com/throttle/throttle/internal/facts"
)

// ShapeSending returns nil on this system.
func ShapeSending(syscall.Conn, bool, Limit) *Shaper { return nil }

// ShapeReceiving returns nil on this system.
func ShapeReceiving(syscall.Conn, Limit) *Shaper { return nil }

// ShapeReceivingWithReserve returns nil on this system.
func ShapeReceivingWithReserve[L facts.Limiter](syscall.Conn, L, func(int64) int) *Shaper { return nil }

// ShapeWriting returns nil on this system.
func ShapeWriting(syscall.Conn, Limit) *Shaper { return nil }

// ShrinkFirstWindow does nothing on this system.
func ShrinkFirstWindow(syscall.RawConn) error { return nil }

// Drain does nothing on this system.
func Drain(syscall.Conn) {}
