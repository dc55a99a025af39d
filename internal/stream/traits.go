package stream

import (
	"net"
	"strings"
	"syscall"

	"github.com/throttle/throttle/internal/netconn"
)

// traits are the properties of a wrapped stream that decide how large its calls may be.
type traits struct {
	datagrams bool // splitting a write, or shortening a read, would damage a message
	tcp       bool // each write, however small, costs the headers of a packet
	socket    bool // it ends in a kernel socket, whose buffer makes the time of a write say nothing about its cost
}

func traitsOf[S any](stream S) traits {
	switch r, w := SidesOf(stream); {
	case r != nil:
		return r.traits
	case w != nil:
		return w.traits
	}
	if c, ok := any(stream).(net.Conn); ok {
		return connTraits(c)
	}
	return traits{}
}

func connTraits(c net.Conn) (t traits) {
	switch network(c) {
	case "udp", "udp4", "udp6", "ip", "ip4", "ip6", "unixgram", "unixpacket":
		t.datagrams = true
	case "tcp", "tcp4", "tcp6":
		t.tcp = true
	}
	_, t.socket = netconn.Innermost(c).(syscall.Conn)
	return t
}

func network(c net.Conn) string {
	addr := c.LocalAddr()
	if addr == nil {
		addr = c.RemoteAddr()
	}
	if addr == nil {
		return ""
	}
	name, _, _ := strings.Cut(addr.Network(), ":")
	return name
}
