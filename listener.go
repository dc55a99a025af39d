package throttle

import (
	"context"
	"net"
	"syscall"

	"github.com/throttle/throttle/internal/sys"
)

// NewListener returns ln with every connection that it accepts wrapped by [NewConn]. Accept calls limits to choose the
// limiters of each, so that should be quick. A nil limits limits nothing. Closing the listener leaves the connections
// open, as it does without a limit.
func NewListener(ln net.Listener, limits func(net.Conn) (read, write Limiter), opts ...Option) net.Listener {
	if c, ok := ln.(syscall.Conn); ok && newSettings(opts).Shaping {
		if raw, err := c.SyscallConn(); err == nil {
			_ = sys.SetFirstWindow(raw, sys.LeastWindow) // the connections inherit the window
		}
	}
	return &listener{ln, limits, opts}
}

// NewDialFunc returns dial with every connection that it makes wrapped as by [NewListener]. The result fits
// http.Transport.DialContext and net.Resolver.Dial. A nil dial is that of a zero net.Dialer. As ever, the context of a
// dial does not govern the connection.
//
// The connection is a *ThrottledConn, except that a net.PacketConn on a packet network stays a net.PacketConn.
func NewDialFunc(
	dial func(ctx context.Context, network, address string) (net.Conn, error),
	limits func(net.Conn) (read, write Limiter),
	opts ...Option,
) func(ctx context.Context, network, address string) (net.Conn, error) {
	if dial == nil {
		var d net.Dialer
		if newSettings(opts).Shaping {
			d.Control = ShapingControl
		}
		dial = d.DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return keepPacketConn(wrapConn(c, limits, opts)), nil
	}
}

type listener struct {
	net.Listener
	limits func(net.Conn) (read, write Limiter)
	opts   []Option
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return wrapConn(c, l.limits, l.opts), nil
}

func wrapConn(c net.Conn, limits func(net.Conn) (read, write Limiter), opts []Option) *ThrottledConn {
	var read, write Limiter
	if limits != nil {
		read, write = limits(c)
	}
	return NewConn(c, read, write, opts...)
}
