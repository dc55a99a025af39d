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
		if shaperIn(c, d) != nil {
			return nil // two would undo each other's options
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
		return shape.Receiving(c, f.lim, nil)
	case d == writing:
		return shape.Writing(c, f.lim)
	}
	return nil
}

// shaperIn returns the shaper that a wrapper in c has for the direction, or nil.
func shaperIn(c net.Conn, d direction) *shape.Shaper {
	for {
		switch r, w := SidesOf(c); {
		case d == reading && r != nil && r.shaper != nil:
			return r.shaper
		case d == writing && w != nil && w.shaper != nil:
			return w.shaper
		}
		wrapper, ok := c.(netconn.Wrapper)
		if !ok {
			return nil
		}
		c = wrapper.NetConn()
	}
}

// Shaped reports whether the kernel keeps the limit on the source.
func (r *Reader) Shaped() bool { return isShaped(&r.flow, reading, r.src) }

// Shaped reports whether the kernel keeps the limit on the destination.
func (w *Writer) Shaped() bool { return isShaped(&w.flow, writing, w.dst) }

func isShaped[S any](f *flow, d direction, stream S) bool {
	if c, ok := any(stream).(net.Conn); ok && f.shaper == nil {
		// A wrapper further in sets the options for its own limit, which serves only if that is no higher.
		limit, kept := shaperIn(c, d).Kept()
		return kept && limit <= f.lim.State().KnownRate
	}
	_, kept := f.shaper.Kept()
	return kept
}
