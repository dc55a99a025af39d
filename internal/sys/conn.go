package sys

import (
	"net"
	"reflect"
)

// A ConnWrapper is a connection on top of another, such as a tls.Conn or a throttle.ThrottledConn.
type ConnWrapper interface {
	net.Conn
	NetConn() net.Conn
}

// Innermost returns the connection below all the wrappers of c.
func Innermost(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(ConnWrapper)
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}

// IsPacketConn reports whether c is a net.PacketConn, or has a field that is a net.Conn and leads to one. A stream on top of
// UDP, as in QUIC or KCP, has no such field: it needs the addresses, and so keeps its socket as a net.PacketConn.
func IsPacketConn(c net.Conn) bool {
	const mostWrappers = 8 // ends a cycle
	return leadsToPacketConn(reflect.ValueOf(c), mostWrappers)
}

func leadsToPacketConn(v reflect.Value, depth int) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.IsValid() && v.Type().Implements(reflect.TypeFor[net.PacketConn]()) {
		return true
	}
	v = reflect.Indirect(v)
	for i := 0; depth > 0 && v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if field := v.Field(i); field.Type().Implements(reflect.TypeFor[net.Conn]()) && leadsToPacketConn(field, depth-1) {
			return true
		}
	}
	return false
}
