package stream

import (
	"net"
	"syscall"

	"github.com/throttle/throttle/internal/netconn"
	"github.com/throttle/throttle/internal/shape"
)

// newShaper returns what shapes one direction of stream to the limit of f, or nil.
func newShaper[S any](f *flow, d direction, stream S) *shape.Shaper {
	if !f.shaping {
		return nil
	}
	bare, layered := any(stream), false
	if c, ok := bare.(net.Conn); ok {
		if isShaped(c, d) {
			return nil
		}
		_, layered = c.(netconn.Wrapper)
		bare = netconn.Innermost(c)
	}
	c, ok := bare.(syscall.Conn)
	if !ok {
		return nil
	}
	switch tcp := traitsOf(bare).tcp; {
	case tcp && d == writing:
		return shape.Sending(c, layered, f.lim)
	case tcp:
		return shape.Receiving(c, f.lim)
	case d == writing:
		return shape.Writing(c, f.lim)
	}
	return nil
}

// isShaped reports whether a wrapper in c already shapes the direction. Two would undo each other's options.
func isShaped(c net.Conn, d direction) bool {
	for {
		if r, w := SidesOf(c); r != nil && d == reading && r.shaper != nil || w != nil && d == writing && w.shaper != nil {
			return true
		}
		wrapper, ok := c.(netconn.Wrapper)
		if !ok {
			return false
		}
		c = wrapper.NetConn()
	}
}
