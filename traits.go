package throttle

import (
	"io"
	"math"
	"net"
	"reflect"
	"strings"
	"syscall"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/sys"
)

const (
	// maxDatagram is the size of the largest IP datagram.
	maxDatagram = 64 << 10
	// maxPacket is the size of a jumbo frame, and so of the largest packet that a tunnel may put into one call of a stream.
	maxPacket = 9000
)

// traits are the properties of a stream that decide where its calls may be cut. The zero value is the answer for a
// stream about which nothing is known: it carries bytes, and may add a header to each call.
type traits struct {
	maxMessage int  // a call of up to this size may be a message, which cutting would damage
	align      int  // if positive, calls are cut only at its multiples
	tcp        bool // each write, however small, costs the headers of a packet
	file       bool // a file, a pipe or a terminal, which adds nothing to a call
	socket     bool // it ends in a kernel socket, whose buffer makes the time of a write say nothing about its cost
}

// traitsOf is the one place that decides what kind of stream was wrapped.
func traitsOf[S any](stream S) traits {
	switch r, w := wrappersIn(stream); {
	case r != nil:
		return r.traits
	case w != nil:
		return w.traits
	}
	if body := facts.BodyOf(stream); body != nil {
		return traits{tcp: body.OnTCP}
	}
	switch s := any(stream).(type) {
	case addresser:
		return networkTraits(s)
	case sys.File:
		return traits{file: true, align: sys.DirectAlignment(s), maxMessage: sys.RecordSize(s)}
	case *io.LimitedReader: // this and a SectionReader pass each buffer on as it is
		return traits{align: traitsOf(s.R).align}
	case *io.SectionReader:
		outer, _, _ := s.Outer()
		return traits{align: traitsOf(outer).align}
	}
	return traits{}
}

// An addresser is a net.Conn, or a stream that has only a part of its methods.
type addresser interface{ RemoteAddr() net.Addr }

func networkTraits(stream addresser) (t traits) {
	c, _ := stream.(net.Conn)
	switch network(stream) {
	case "tcp", "tcp4", "tcp6":
		t.tcp = true
	case "ip", "ip4", "ip6", "unixgram", "unixpacket":
		t.maxMessage = math.MaxInt
	case "udp", "udp4", "udp6":
		// A stream on top of UDP has this address too, so calls that are too large for a datagram are cut. A stream of quic-go
		// is known by one of its methods.
		t.maxMessage = maxDatagram
		if _, quic := reflect.TypeOf(stream).MethodByName("CancelWrite"); quic {
			t.maxMessage = maxPacket
		}
		if sys.IsPacketConn(c) {
			t.maxMessage = math.MaxInt
		}
	}
	_, t.socket = sys.Innermost(c).(syscall.Conn)
	return t
}

func network(stream addresser) string {
	var addr net.Addr
	if local, ok := stream.(interface{ LocalAddr() net.Addr }); ok {
		addr = local.LocalAddr()
	}
	if addr == nil {
		addr = stream.RemoteAddr()
	}
	if addr == nil {
		return ""
	}
	name, _, _ := strings.Cut(addr.Network(), ":")
	return name
}

// least returns the size below which a call would be mostly headers.
func (t traits) least() int {
	switch {
	case t.tcp:
		return callsize.Segment
	case t.file:
		return 0
	}
	return callsize.Least
}

// datagrams reports whether the stream may carry messages.
func (t traits) datagrams() bool { return t.maxMessage > 0 }

// alignDown returns the largest multiple of align up to n, or align if n is less, since no call can be smaller. Zero aligns nothing.
func alignDown(n, align int) int {
	if align == 0 {
		return n
	}
	return max(align, n-n%align)
}

// wrappersIn returns the reading and the writing side of stream if that is one of our wrappers, and nil for a side that it
// lacks. Only the exact types count, since a type that embeds one may override its methods.
func wrappersIn[S any](stream S) (*ThrottledReader, *ThrottledWriter) {
	switch t := any(stream).(type) {
	case *ThrottledReader:
		return t, nil
	case *ThrottledReadSeeker:
		return t.ThrottledReader, nil
	case *ThrottledWriter:
		return nil, t
	case *ThrottledReadWriter:
		return &t.in, &t.out
	case *ThrottledConn:
		return &t.in, &t.out
	}
	return nil, nil
}
