//go:build !linux

package proxy

import (
	"net"
	"syscall"
)

// sizeNewClients does nothing, since it helps only together with shaping.
func sizeNewClients(syscall.Conn, int, int) {}

// isDisconnected reports false. It matters only where bytes can still be read after a reset.
func isDisconnected(*net.TCPConn) bool { return false }

// mayHaveUnsent reports false, as isDisconnected does.
func mayHaveUnsent(*net.TCPConn, int) bool { return false }

// isStalled reports false, since it matters only together with shaping.
func isStalled(*net.TCPConn) bool { return false }
