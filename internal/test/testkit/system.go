package testkit

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Listen returns a listener on a free loopback port, which closes with the test.
func Listen(t testing.TB) net.Listener {
	ln := Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	return ln
}

// ListenUDP returns a socket on a free loopback port, which closes with the test.
func ListenUDP(t testing.TB) *net.UDPConn {
	t.Helper()
	Wine.Skip(t, "it lacks an ioctl that Go calls on every UDP socket")
	c := Must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// TCPPair returns both ends of a loopback connection, which close with the test.
func TCPPair(t testing.TB) (near, far net.Conn) {
	ln := Listen(t)
	near, far = Must(net.Dial("tcp", ln.Addr().String())), Must(ln.Accept())
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

// File returns the path of a new file that holds data.
func File(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "data")
	OK(os.WriteFile(path, data, 0o600))
	return path
}

// Heap returns the bytes that are still in use after a collection.
func Heap() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go at the second
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// Eventually waits for a condition on the real clock, and fails the test if it does not come within 20 s.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatalf("never happened: %s", what)
		}
	}
}
