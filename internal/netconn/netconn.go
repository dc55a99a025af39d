// Package netconn finds the socket below connections that wrap one another.
package netconn

import "net"

// A Wrapper is a connection on top of another, such as a tls.Conn or a throttle.ThrottledConn.
type Wrapper interface {
	net.Conn
	NetConn() net.Conn
}

// Innermost returns the connection below all the wrappers of c.
func Innermost(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(Wrapper)
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}
