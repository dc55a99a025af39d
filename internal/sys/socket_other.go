//go:build !linux

package sys

import "io"

// received returns nil, because only Linux can splice from a socket.
func received(io.Reader) func() int64 { return nil }
