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

// IsPacketConn reports whether c is a net.PacketConn, or a struct{ net.Conn } or the like that embeds one.
func IsPacketConn(c net.Conn) bool {
	if _, ok := c.(net.PacketConn); ok {
		return true
	}
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct {
		return false
	}
	field, ok := v.Type().FieldByName("Conn")
	if !ok || !field.Anonymous {
		return false
	}
	embedded, err := v.FieldByIndexErr(field.Index)
	if err != nil {
		return false
	}
	inner, ok := embedded.Interface().(net.Conn)
	return ok && IsPacketConn(inner)
}
