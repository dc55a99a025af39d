package interop

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestConnBehaves(t *testing.T) {
	limits := bucket.MustNew(8*throttle.MB, bucket.WithBurst(4096)) // small, so that a busy machine reaches it too
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b := testkit.TCPPair(t)
		c1, c2 := throttle.NewConn(a, limits, limits), throttle.NewConn(b, limits, limits)
		return c1, c2, func() { _, _ = c1.Close(), c2.Close() }, nil
	})
	if limits.Stats().Waits == 0 {
		t.Error("the limit never bound")
	}
}
