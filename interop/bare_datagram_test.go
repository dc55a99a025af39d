package interop

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func datagramUses() []use {
	uses := []use{
		{"udp/dialled/boundaries", dialledBoundaries},
		{"udp/dialled/PacketConn", dialledPacketConn},
		{"tcp/dialled/no PacketConn", dialledStream},
		{"udp/unconnected/PacketConn", unconnectedPacketConn},
	}
	for _, network := range []string{"udp", "unixgram", "unixpacket"} {
		uses = append(uses, use{network + "/boundaries", over(network, boundaries)})
	}
	return uses
}

// largeMessage is more than a small chunk, where the system's default buffers allow that.
func largeMessage() int {
	if runtime.GOOS == "darwin" {
		return 2000
	}
	return 9000
}

// boundaries sends one message at a time, so that no socket buffer can overflow and drop one.
func boundaries(t *trial, near, far net.Conn) cost {
	total := 0
	for _, size := range []int{1, largeMessage(), 0, 1400} {
		t.write("sent", near, t.data[:size])
		t.read("far received", far, len(t.data))
		t.write("far sent", far, t.data[:size])
		t.read("received", near, len(t.data))
		total += 2 * size
	}
	t.write("far sent", far, t.data[:1000])
	t.read("received into a short buffer", near, 10)
	t.noteErr("set a deadline", near.SetReadDeadline(time.Now().Add(2*time.Millisecond)))
	t.read("the rest is gone", near, len(t.data))
	return cost{int64(total + 10), int64(total + 1000)}
}

func dialUDP(t *trial) (near net.Conn, far replier) {
	server := listenPacket(t, "udp")
	near = manage(t, testkit.Must(t.dial(t.Context(), "udp", server.LocalAddr().String())))
	return near, replier{server.(net.Conn), server, near.LocalAddr()}
}

func dialledBoundaries(t *trial) cost {
	near, far := dialUDP(t)
	return boundaries(t, near, far)
}

// asPacketConn records the type assertion by which net.Resolver and others choose their framing.
func asPacketConn(t *trial, c net.Conn) (net.PacketConn, bool) {
	packets, ok := c.(net.PacketConn)
	t.note("is a PacketConn", fmt.Sprint(ok))
	return packets, ok
}

func readFrom(t *trial, c net.PacketConn, sender net.Addr) {
	p := make([]byte, len(t.data))
	n, from, err := c.ReadFrom(p)
	t.noteBytes("ReadFrom", p[:n], err)
	t.note("address", fmt.Sprintf("%T, the sender's: %t", from, from != nil && from.String() == sender.String()))
}

func writeTo(t *trial, c net.PacketConn, p []byte, to net.Addr) {
	n, err := c.WriteTo(p, to)
	t.noteCount("WriteTo", int64(n), err)
}

func dialledPacketConn(t *trial) cost {
	near, far := dialUDP(t)
	message := t.data[:largeMessage()]
	if packets, ok := asPacketConn(t, near); ok {
		t.write("far sent", far, message)
		readFrom(t, packets, far.LocalAddr())
		writeTo(t, packets, message, far.LocalAddr()) // a connected socket refuses, and so nothing is paid
		t.noteErr("set a past deadline", packets.SetReadDeadline(time.Unix(1, 0)))
		readFrom(t, packets, far.LocalAddr())
	}
	return exactly(len(message))
}

// unconnectedPacketConn has the dial return a socket with no peer, since only that can use WriteTo.
func unconnectedPacketConn(t *trial) cost {
	bare, far := listenPacket(t, "udp"), listenPacket(t, "udp")
	near := testkit.Must(t.dialer(func(context.Context, string, string) (net.Conn, error) {
		return bare.(net.Conn), nil
	})(t.Context(), "udp", far.LocalAddr().String()))
	message := t.data[:largeMessage()]
	if packets, ok := asPacketConn(t, near); ok {
		writeTo(t, packets, message, far.LocalAddr())
		readFrom(t, far, near.LocalAddr())
		writeTo(t, far, message, near.LocalAddr())
		readFrom(t, packets, far.LocalAddr())
	}
	return exactly(2 * len(message))
}

func dialledStream(t *trial) cost {
	ln := testkit.Listen(t)
	near := manage(t, testkit.Must(t.dial(t.Context(), "tcp", ln.Addr().String())))
	asPacketConn(t, near)
	return halfClose(t, near, manage(t, testkit.Must(ln.Accept())))
}
