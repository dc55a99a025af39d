package throttle

import "net"

// A packetConn is a ThrottledConn that is also a net.PacketConn, which is how net.Resolver and others tell UDP from
// TCP. It is a type of its own because the ReadFrom and WriteTo of ThrottledConn are those of package io.
type packetConn struct {
	*ThrottledConn
	bare net.PacketConn
}

// keepPacketConn returns c as a net.PacketConn if it wraps one that carries datagrams.
func keepPacketConn(c *ThrottledConn) net.Conn {
	if bare, ok := c.conn.(net.PacketConn); ok && c.in.datagrams() {
		return packetConn{c, bare}
	}
	return c
}

func (c packetConn) ReadFrom(p []byte) (n int, from net.Addr, err error) {
	n, _, err = c.in.readPart(func(p []byte) (n int, err error) {
		n, from, err = c.bare.ReadFrom(p)
		return n, err
	}, p, traits{})
	return n, from, err
}

func (c packetConn) WriteTo(p []byte, to net.Addr) (int, error) {
	return c.out.writeParts(c.out.canceler.Context(), addressed{c.bare, to}, p)
}

// addressed writes to one address.
type addressed struct {
	c  net.PacketConn
	to net.Addr
}

func (a addressed) Write(p []byte) (int, error) { return a.c.WriteTo(p, a.to) }
