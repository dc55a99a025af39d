package throttle

import (
	"net"
	"syscall"

	"github.com/throttle/throttle/internal/shape"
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
//   - for reads, before Linux 5.14, and while the window is or has to be above net.core.rmem_max.
//
// It speaks of this socket alone. If the peer is a proxy, that proxy's other connection is not shaped.
func (t *ThrottledConn) Shaped() (read, write bool) { return t.rw.in.Shaped(), t.rw.out.Shaped() }

// Shaped is [ThrottledConn.Shaped] for the source. It says nothing of the other end of an io.Copy.
func (t *ThrottledReader) Shaped() bool { return t.in.Shaped() }

// Shaped is [ThrottledConn.Shaped] for the destination, which may also be a regular file, unless that is on overlayfs,
// ZFS, tmpfs or ramfs. It says nothing of the other end of an io.Copy.
func (t *ThrottledWriter) Shaped() bool { return t.out.Shaped() }

// ShapingControl makes the first receive window of a TCP socket small, so that the peer cannot send far ahead of the
// limit at the start. It fits the Control field of net.Dialer and net.ListenConfig; wrap the connections with
// [WithShaping] afterwards. With that option, [NewListener] and a nil dial of [NewDialFunc] do this themselves.
//
// Linux does not allow it on a Multipath TCP socket, which is what net.Listen makes by default. For those alone it
// returns an error, on which package net goes on with plain TCP. NewListener comes too late for that, so give it a
// listener that was made with ShapingControl.
func ShapingControl(network, address string, c syscall.RawConn) error { //nolint:revive // the names are documentation
	return shape.ShrinkFirstWindow(c)
}

// shapeListener makes the first window of the connections that ln accepts small, if its socket can be reached.
func shapeListener(ln net.Listener) {
	if c, ok := ln.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = shape.ShrinkFirstWindow(raw)
		}
	}
}
