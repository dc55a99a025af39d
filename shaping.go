package throttle

import (
	"net"
	"syscall"

	"github.com/throttle/throttle/internal/sys"
)

// WithShaping makes the kernel keep the limit too, so that it holds on the wire and at the disk, and not only in the
// program. It works on Linux, needs no privileges, and does nothing on other systems and other streams.
//
//   - Writes to TCP are paced at 1.1 times the limit, with a small backlog. A saved-up burst is thus spent slowly.
//   - Reads from TCP get a receive window that fits the connection's rate and round trip; see also [ShapingControl].
//   - Writes to a regular file are written back as they go. That promises no durability.
//
// It reaches the socket below a tls.Conn. It follows the rate of this module's limiters, also in a chain or behind
// an Unwrap method; for any other limiter it does nothing. The options stay on the wrapped socket after the wrapper's
// last call. During an io.Copy, the bare socket or file at the other end is shaped too.
func WithShaping() Option { return func(s *settings) { s.Shaping = true } }

// Shaped reports for each direction whether the kernel keeps the limit too, as of its last call; see [WithShaping].
// It is false without that option, while no rate is known, and where shaping cannot apply:
//
//   - on systems other than Linux, and on streams other than plain TCP;
//   - if a wrapper hides the socket, as struct{ net.Conn } does. Give it a method NetConn() net.Conn;
//   - for reads, before Linux 5.14, and while the window is or has to be above net.core.rmem_max;
//   - for reads without TCP timestamps, before Linux 6.2.
//
// It speaks of this socket alone. If the peer is a proxy, that proxy's other connection is not shaped.
func (t *ThrottledConn) Shaped() (read, write bool) { return t.in.Shaped(), t.out.Shaped() }

// Shaped is [ThrottledConn.Shaped] for the source. It says nothing of the other end of an io.Copy.
func (t *ThrottledReader) Shaped() bool { return isShaped(&t.side, reading, t.src) }

// Shaped is [ThrottledConn.Shaped] for the destination, which may also be a regular file, unless that is on overlayfs,
// ZFS, tmpfs or ramfs. It says nothing of the other end of an io.Copy.
func (t *ThrottledWriter) Shaped() bool { return isShaped(&t.side, writing, t.dst) }

// ShapingControl makes the first receive window of a TCP socket small, so that the peer cannot send far ahead of the
// limit at the start. It fits the Control field of net.Dialer and net.ListenConfig; wrap the connections with
// [WithShaping] afterwards. With that option, [NewListener] and a nil dial of [NewDialFunc] do this themselves.
//
// Linux does not allow it on a Multipath TCP socket, which is what net.Listen makes by default. For those alone it
// returns an error, on which package net goes on with plain TCP. NewListener comes too late for that, so give it a
// listener that was made with ShapingControl.
func ShapingControl(network, address string, c syscall.RawConn) error { //nolint:revive // the names are documentation
	return sys.SetFirstWindow(c, sys.LeastWindow)
}

// newShaper returns what shapes one direction of stream to the limit of s, or nil.
func newShaper[S any](s *side, d role, stream S) *sys.Shaper {
	if !s.shaping {
		return nil
	}
	bare, layered := any(stream), false
	if c, ok := bare.(net.Conn); ok {
		if shaperIn(c, d) != nil {
			return nil // two would undo each other's options
		}
		_, layered = c.(sys.ConnWrapper)
		bare = sys.Innermost(c)
	}
	c, ok := bare.(syscall.Conn)
	if !ok {
		return nil
	}
	switch tcp := traitsOf(bare).tcp; {
	case tcp && d == writing:
		return sys.ShapeSending(c, layered, s.lim)
	case tcp:
		return sys.ShapeReceiving(c, s.lim, nil)
	case d == writing:
		return sys.ShapeWriting(c, s.lim)
	}
	return nil
}

// shaperIn returns the shaper that a wrapper in c has for the direction, or nil.
func shaperIn(c net.Conn, d role) *sys.Shaper {
	for {
		switch r, w := wrappersIn(c); {
		case d == reading && r != nil && r.shaper != nil:
			return r.shaper
		case d == writing && w != nil && w.shaper != nil:
			return w.shaper
		}
		wrapper, ok := c.(sys.ConnWrapper)
		if !ok {
			return nil
		}
		c = wrapper.NetConn()
	}
}

func isShaped[S any](s *side, d role, stream S) bool {
	if c, ok := any(stream).(net.Conn); ok && s.shaper == nil {
		// A wrapper further in sets the options for its own limit, which serves only if that is no higher.
		limit, kept := shaperIn(c, d).Kept()
		return kept && limit <= s.lim.State().Rate
	}
	_, kept := s.shaper.Kept()
	return kept
}
