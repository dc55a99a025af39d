package limit

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
)

// An unwatchable is a socket for which WatchReads returns errors.ErrUnsupported on any system.
type unwatchable struct{ *net.TCPConn }

func (unwatchable) RemoteAddr() net.Addr { return &net.UnixAddr{Name: "peer"} }

func TestReadsThatCannotBeWatchedAreSlowUntilTheirConnectionsClose(t *testing.T) {
	a, b := testkit.TCPPair(t)
	synctest.Test(t, func(t *testing.T) {
		n := &niceLimiters{up: testkit.Must(nice.New(throttle.Unlimited)), down: testkit.Must(nice.New(throttle.Unlimited))}
		for _, c := range []net.Conn{a, b} {
			Totals{nice: n}.WatchTarget(unwatchable{c.(*net.TCPConn)})
		}
		synctest.Wait()
		for _, c := range []net.Conn{a, b} {
			if up, down := n.up.Rate(), n.down.Rate(); up != throttle.Unlimited || down != 10*throttle.KB {
				t.Errorf("while a connection is open, the rates are %v up and %v down", up, down)
			}
			testkit.OK(c.Close())
			time.Sleep(time.Second)
			synctest.Wait()
		}
		if down := n.down.Rate(); down != throttle.Unlimited {
			t.Errorf("after both have closed, the rate is %v", down)
		}
	})
}
