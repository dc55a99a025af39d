package scenario

import (
	"crypto/tls"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// unwrappable is a user's wrapper that shows its connection.
type unwrappable struct{ net.Conn }

func (u unwrappable) NetConn() net.Conn { return u.Conn }

func TestShapedTellsWhetherTheKernelKeepsTheLimit(t *testing.T) {
	needsBufferLock(t)
	lim, shaping := newBucket(throttle.MB), throttle.WithShaping()
	bare := func(c net.Conn) net.Conn { return c }
	shapedAt := func(r throttle.Rate) func(net.Conn) net.Conn {
		return func(c net.Conn) net.Conn { return throttle.NewConn(c, newBucket(r), newBucket(r), shaping) }
	}
	for name, c := range map[string]struct {
		wrap   func(net.Conn) net.Conn
		lim    throttle.Limiter
		option throttle.Option
		want   bool
	}{
		"TCP on loopback":           {bare, lim, shaping, true},
		"TLS":                       {func(c net.Conn) net.Conn { return tls.Client(c, nil) }, lim, shaping, true},
		"a wrapper with NetConn":    {func(c net.Conn) net.Conn { return unwrappable{c} }, lim, shaping, true},
		"a wrapper without it":      {func(c net.Conn) net.Conn { return struct{ net.Conn }{c} }, lim, shaping, false},
		"no socket":                 {func(net.Conn) net.Conn { c, _ := net.Pipe(); return c }, lim, shaping, false},
		"no option":                 {bare, lim, throttle.WithMinChunk(0), false},
		"no limiter":                {bare, nil, shaping, false},
		"no limit":                  {bare, newBucket(throttle.Unlimited), shaping, false},
		"a rate that is not known":  {bare, struct{ throttle.Limiter }{lim}, shaping, false},
		"shaped inside to less":     {shapedAt(throttle.KB), lim, shaping, true},
		"shaped inside to far more": {shapedAt(throttle.GB), lim, shaping, false},
	} {
		t.Run(name, func(t *testing.T) {
			near, _ := testkit.TCPPair(t)
			read, write := throttle.NewConn(c.wrap(near), c.lim, c.lim, c.option).Shaped()
			near, _ = testkit.TCPPair(t)
			reader := throttle.NewReader(c.wrap(near), c.lim, c.option).Shaped()
			near, _ = testkit.TCPPair(t)
			writer := throttle.NewWriter(c.wrap(near), c.lim, c.option).Shaped()
			if got := [...]bool{read, write, reader, writer}; got != [...]bool{c.want, c.want, c.want, c.want} {
				t.Errorf("the connection, the reader and the writer say %v, want all %v", got, c.want)
			}
		})
	}
}

func TestShapedFollowsEachDirection(t *testing.T) {
	needsBufferLock(t)
	near, far := testkit.TCPPair(t)
	testkit.Must(far.Write([]byte("x")))
	down, up := newBucket(throttle.Unlimited), newBucket(throttle.MB)
	c := throttle.NewConn(near, down, up, throttle.WithShaping())
	if read, write := c.Shaped(); read || !write {
		t.Errorf("with a limit on writes, Shaped = %v, %v", read, write)
	}
	testkit.OK(down.SetRate(throttle.MB))
	testkit.OK(up.SetRate(throttle.Unlimited))
	testkit.Must(c.Read(make([]byte, 1)))
	testkit.Must(c.Write([]byte("x")))
	if read, write := c.Shaped(); !read || write {
		t.Errorf("with a limit on reads, Shaped = %v, %v", read, write)
	}
}

func TestAFileInMemoryIsNotShaped(t *testing.T) {
	f := os.NewFile(uintptr(testkit.Must(unix.MemfdCreate("", unix.MFD_CLOEXEC))), "memfd") // which is on tmpfs
	w := throttle.NewWriter(f, newBucket(throttle.MB), throttle.WithShaping())
	if w.Shaped() {
		t.Error("Shaped is true, though there is no disk")
	}
	testkit.OK(w.Close())
}
