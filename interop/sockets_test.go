package interop

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// freeAddress returns a local address to listen on, or skips the test if the system lacks the network.
func freeAddress(t *trial, network string) string {
	switch {
	case network == "tcp" || network == "udp":
		return "127.0.0.1:0"
	case runtime.GOOS == "windows" && network != "unix", runtime.GOOS == "darwin" && network == "unixpacket":
		t.Skipf("%s has no %s sockets", runtime.GOOS, network)
	}
	// The path of t.TempDir holds the test's name, which makes it too long for a socket.
	dir := testkit.Must(os.MkdirTemp("", "sock"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

type socket interface {
	io.Closer
	SetDeadline(time.Time) error
}

// manage gives a socket a deadline, and closes it with the test.
func manage[S socket](t *trial, s S) S {
	testkit.OK(s.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// socketPair returns two bare sockets that send to each other.
func socketPair(t *trial, network string) (near, far net.Conn) {
	if network == "udp" || network == "unixgram" {
		return datagramPair(t, network)
	}
	ln := testkit.Must(net.Listen(network, freeAddress(t, network)))
	defer func() { _ = ln.Close() }()
	near = manage(t, testkit.Must(net.Dial(network, ln.Addr().String())))
	return near, manage(t, testkit.Must(ln.Accept()))
}

func datagramPair(t *trial, network string) (near, far net.Conn) {
	server := listenPacket(t, network)
	var dialer net.Dialer
	if network == "unixgram" { // a Unix socket with no name cannot be answered
		dialer.LocalAddr = &net.UnixAddr{Net: network, Name: freeAddress(t, network)}
	}
	near = manage(t, testkit.Must(dialer.Dial(network, server.LocalAddr().String())))
	return near, replier{server.(net.Conn), server, near.LocalAddr()}
}

func listenPacket(t *trial, network string) net.PacketConn {
	return manage(t, testkit.Must(net.ListenPacket(network, freeAddress(t, network))))
}

// A replier is an unconnected socket whose writes go to one peer.
type replier struct {
	net.Conn
	packets net.PacketConn
	peer    net.Addr
}

func (r replier) Write(p []byte) (int, error) { return r.packets.WriteTo(p, r.peer) }

func closeWrite(t *trial, c net.Conn) {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		t.noteErr("CloseWrite", half.CloseWrite())
		return
	}
	t.note("CloseWrite", "not offered")
	_ = c.Close()
}
