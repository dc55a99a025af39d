package scenario

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

const notPaced = -1

func socketOption(c net.Conn, level, name int) (value int) {
	if t, ok := c.(*throttle.ThrottledConn); ok {
		c = t.NetConn()
	}
	testkit.OK(testkit.Must(c.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		value = testkit.Must(unix.GetsockoptInt(int(fd), level, name))
	}))
	return value
}

func pace(c net.Conn) int          { return socketOption(c, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE) }
func receiveBuffer(c net.Conn) int { return socketOption(c, unix.SOL_SOCKET, unix.SO_RCVBUF) }
func bufferIsLocked(c net.Conn) bool {
	return socketOption(c, unix.SOL_SOCKET, unix.SO_BUF_LOCK)&unix.SOCK_RCVBUF_LOCK != 0
}

func needsBufferLock(t *testing.T) {
	fd := testkit.Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	defer func() { testkit.OK(unix.Close(fd)) }()
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0); err != nil {
		t.Skip("receive shaping needs Linux 5.14: ", err)
	}
}

func TestPacingFindsTheRateOfAnyOfOurLimiters(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	const r = throttle.MB
	keyed := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(r) })
	for name, c := range map[string]struct {
		lim  throttle.Limiter
		want int
	}{
		"bucket":             {newBucket(r, bucket.WithBurst(100)), 1_100_000},
		"period":             {period.MustNew(r), 1_100_000},
		"chain":              {throttle.Chain(newBucket(9*r), struct{ throttle.Limiter }{throttle.Chain()}, newBucket(r)), 1_100_000},
		"nested share":       {share(fair.New(share(fair.New(newBucket(r))))), 1_100_000},
		"key":                {keyed.Get(0), 1_100_000},
		"x/time":             {throttle.Adapt(rate.NewLimiter(r, 100)), 1_100_000},
		"a type that embeds": {struct{ *bucket.Limiter }{newBucket(r)}, notPaced},
		"behind Unwrap":      {&wrapped{Limiter: &wrapped{Limiter: newBucket(r)}}, 1_100_000},
		"none":               {nil, notPaced},
	} {
		near, _ := testkit.TCPPair(t)
		testkit.Must(throttle.NewWriter(near, c.lim, throttle.WithShaping()).Write([]byte("x")))
		testkit.Near(t, name, pace(near), c.want, 0)
	}
}

func TestShapingReachesTheSocket(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	shaping := throttle.WithShaping()
	for name, c := range map[string]struct {
		wrap func(net.Conn, throttle.Limiter)
		want int
	}{
		"not without the option": {func(c net.Conn, lim throttle.Limiter) { throttle.NewConn(c, lim, lim) }, notPaced},
		"NewConn":                {func(c net.Conn, lim throttle.Limiter) { throttle.NewConn(c, nil, lim, shaping) }, 1_100_000},
		"NewReadWriter":          {func(c net.Conn, lim throttle.Limiter) { throttle.NewReadWriter(c, nil, lim, shaping) }, 1_100_000},
		"below TLS":              {func(c net.Conn, lim throttle.Limiter) { throttle.NewWriter(tls.Client(c, nil), lim, shaping) }, 1_100_000},
		"the inner of two wrappers": {func(c net.Conn, lim throttle.Limiter) {
			throttle.NewConn(throttle.NewConn(c, nil, lim, shaping), nil, newBucket(throttle.GB), shaping)
		}, 1_100_000},
	} {
		near, _ := testkit.TCPPair(t)
		c.wrap(near, newBucket(throttle.MB))
		testkit.Near(t, name, pace(near), c.want, 0)
	}
}

func TestShapingFollowsTheRate(t *testing.T) {
	needsBufferLock(t)
	near, far := testkit.TCPPair(t)
	go func() { _, _ = io.Copy(far, far) }()
	lim := newBucket(throttle.MB)
	c := throttle.NewConn(near, lim, lim, throttle.WithShaping())
	for _, step := range []struct {
		rate throttle.Rate
		pace int
	}{{100 * throttle.MB, 110 * throttle.MB}, {throttle.Unlimited, notPaced}, {200 * throttle.KB, 220 * throttle.KB}} {
		testkit.OK(lim.SetRate(step.rate))
		testkit.Must(c.Write([]byte("x")))
		testkit.Must(c.Read(make([]byte, 1)))
		testkit.Near(t, "pace", pace(c), step.pace, 0)
		limited, lowWater := step.pace != notPaced, socketOption(c, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
		if bufferIsLocked(c) != limited || lowWater > 0 != limited {
			t.Errorf("at %v the buffer's lock is %v, and the low-water mark %d", step.rate, bufferIsLocked(c), lowWater)
		}
	}
}

func TestTheFirstWindowIsSmallOnlyUnderALimit(t *testing.T) {
	needsBufferLock(t)
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false)
	for name, config := range map[string]net.ListenConfig{"NewListener": plainTCP, "ShapingControl": {Control: throttle.ShapingControl}} {
		for _, lim := range []throttle.Limiter{newBucket(1000), nil} {
			limits := func(net.Conn) (read, write throttle.Limiter) { return lim, nil }
			ln := throttle.NewListener(testkit.Must(config.Listen(t.Context(), "tcp", "127.0.0.1:0")), limits, throttle.WithShaping())
			dialed := testkit.Must(throttle.NewDialFunc(nil, limits, throttle.WithShaping())(t.Context(), "tcp", ln.Addr().String()))
			for _, c := range []net.Conn{dialed, testkit.Must(ln.Accept())} {
				if size := receiveBuffer(c); lim != nil && size > 12_000 || lim == nil && (size < 100_000 || bufferIsLocked(c)) {
					t.Errorf("%s with limit %v: the buffer is %d", name, lim != nil, size)
				}
				testkit.OK(c.Close())
			}
			testkit.OK(ln.Close())
		}
	}
}

// A probe looks at something in the middle of a copy, through the limiter.
func probe(look func()) throttle.Limiter {
	return streamtest.Custom{Limiter: throttle.Chain(), TakeFunc: func(_ context.Context, n int) (int, error) {
		look()
		return n, nil
	}}
}

func TestACopyShapesItsOtherEndWhileItRuns(t *testing.T) {
	needsBufferLock(t)
	data := testkit.Data(2 * throttle.MB)
	near, far := testkit.TCPPair(t)
	var paced, locked bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		lim := throttle.Chain(newBucket(20*throttle.MB), probe(func() { paced = paced || pace(near) == 22*throttle.MB }))
		testkit.Must(io.Copy(near, throttle.NewReader(streamtest.OpenFile(t, data), lim, throttle.WithShaping()))) // by sendfile
		testkit.OK(near.(*net.TCPConn).CloseWrite())
	}()
	result := streamtest.OpenFile(t, nil)
	lim := throttle.Chain(newBucket(10*throttle.MB), probe(func() { locked = locked || bufferIsLocked(far) }))
	testkit.Must(throttle.NewWriter(result, lim, throttle.WithShaping()).ReadFrom(far)) // by splice
	<-done
	if !bytes.Equal(testkit.Must(os.ReadFile(result.Name())), data) {
		t.Error("the bytes differ")
	}
	if !paced || !locked || pace(near) != notPaced || bufferIsLocked(far) {
		t.Errorf("during the copies: paced %v, locked %v; afterwards: pace %d, locked %v", paced, locked, pace(near), bufferIsLocked(far))
	}
}

func TestAShapedFileIsWrittenBack(t *testing.T) {
	dirty := func(opts ...throttle.Option) int64 {
		f := streamtest.OpenFile(t, nil)
		testkit.Must(throttle.NewWriter(f, newBucket(10*throttle.MB, bucket.WithBurst(20*throttle.MB)), opts...).Write(scratch))
		return testkit.Dirty(t, f)
	}
	if dirty() < 10*throttle.MB {
		t.Skip("this file system keeps no dirty pages")
	}
	testkit.Within(t, "dirty bytes", dirty(throttle.WithShaping()), 0, 10*throttle.MB)
	if !throttle.NewWriter(streamtest.OpenFile(t, nil), newBucket(throttle.MB), throttle.WithShaping()).Shaped() {
		t.Error("Shaped is false for a file that is written back")
	}
}

func TestShapingLeavesOtherStreamsAlone(t *testing.T) {
	near, far := net.Pipe()
	r, w, err := os.Pipe()
	testkit.OK(err)
	for _, pair := range []struct {
		w io.WriteCloser
		r io.ReadCloser
	}{{near, far}, {w, r}} {
		data, lim := testkit.Data(100_000), newBucket(10*throttle.MB)
		go func() {
			w := throttle.NewWriter(pair.w, lim, throttle.WithShaping())
			testkit.Must(w.Write(data))
			testkit.OK(w.Close())
		}()
		if !bytes.Equal(testkit.Must(io.ReadAll(throttle.NewReader(pair.r, lim, throttle.WithShaping()))), data) {
			t.Errorf("%T: the bytes differ", pair.r)
		}
		testkit.OK(pair.r.Close())
	}
}

func TestShapingAllocatesNothing(t *testing.T) {
	near, far := testkit.TCPPair(t)
	lim, p := newBucket(throttle.GB), make([]byte, 1)
	a, b := throttle.NewConn(near, lim, lim, throttle.WithShaping()), throttle.NewConn(far, lim, lim, throttle.WithShaping())
	var calls throttle.Rate
	testkit.Near(t, "allocations", testing.AllocsPerRun(200, func() {
		calls++
		testkit.OK(lim.SetRate(throttle.MB << (calls % 2 * 4))) // so that each call sets the options
		testkit.Must(a.Write(p))
		testkit.Must(b.Read(p))
	}), 0, 0)
}

func TestAStalledPeerHoldsASmallBacklogAndNoGrant(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	near, far := testkit.TCPPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	lim := newBucket(5 * throttle.MB)
	c := throttle.NewConn(near, nil, lim, throttle.WithShaping(), throttle.WithContext(ctx))
	testkit.OK(c.SetWriteDeadline(time.Now().Add(500 * time.Millisecond)))
	n, err := c.Write(scratch)
	if !errors.Is(err, os.ErrDeadlineExceeded) || lim.Stats().Bytes != int64(n) {
		t.Errorf("Write = %d, %v, with %d bytes paid", n, err, lim.Stats().Bytes)
	}
	testkit.Within(t, "bytes taken by both kernels", n, 1, receiveBuffer(far)+300_000)

	testkit.OK(c.SetWriteDeadline(time.Now().Add(time.Minute)))
	cancel()
	took := testkit.Timed(func() { _, err = c.Write(scratch) })
	if !errors.Is(err, context.Canceled) || took > 30*time.Second {
		t.Errorf("after its context, Write = %v after %v", err, took)
	}
}

// A tls.Conn that sees no write in progress sends an alert when it is closed, and gives that five seconds.
func TestCloseEndsAShapedWriteToAStalledTLSPeer(t *testing.T) {
	server := httptest.NewTLSServer(nil) // only for its certificate
	server.Close()
	near, far := testkit.TCPPair(t)
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	client := tls.Client(near, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
	go func() { _ = tls.Server(far, server.TLS).Handshake() }()
	testkit.OK(client.Handshake())
	testkit.OK(far.(*net.TCPConn).SetReadBuffer(4096)) // or its window would open again after a while

	lim := newBucket(5 * throttle.MB)
	c := throttle.NewConn(client, nil, lim, throttle.WithShaping())
	failed := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_, err = c.Write(scratch[:1000]) // so small that the writer waits for room, and not in the write
		}
		failed <- err
	}()
	testkit.Eventually(t, "the writer stalls", func() bool {
		before := lim.Stats().Bytes
		time.Sleep(100 * time.Millisecond)
		return before > 0 && lim.Stats().Bytes == before
	})
	took := testkit.Timed(func() {
		if err := c.Close(); err != nil {
			t.Errorf("Close = %v", err)
		}
		if err := <-failed; !errors.Is(err, net.ErrClosed) {
			t.Errorf("the write failed with %v, want net.ErrClosed", err)
		}
	})
	testkit.Within(t, "time to close", took, 0, 4*time.Second)
}
