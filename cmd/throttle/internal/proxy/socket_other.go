//go:build !linux

package proxy

import (
	"net"
	"syscall"
)

// limitSegments does nothing, since it helps only together with shaping.
func limitSegments(syscall.RawConn) {}

// isDisconnected reports false. It matters only where bytes can still be read after a reset.
func isDisconnected(*net.TCPConn) bool { return false }
