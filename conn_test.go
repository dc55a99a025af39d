package throttle_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// pipe returns a throttled connection and its peer, which work in virtual time.
func pipe(t *testing.T, read, write throttle.Limiter) (*throttle.ThrottledConn, net.Conn) {
	near, far := net.Pipe()
	c := throttle.NewConn(near, read, write)
	t.Cleanup(func() { testkit.OK(c.Close()) })
	return c, far
}

func pump(w io.Writer, r io.Reader) { go func() { _, _ = io.Copy(w, r) }() }

func TestEachDirectionHasItsOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, far := pipe(t, newBucket(throttle.MB), newBucket(100*throttle.KB))
		var in, out testkit.Meter
		pump(c, testkit.Zeros{})
		pump(far, testkit.Zeros{})
		pump(&in, c)
		pump(&out, far)
		time.Sleep(10 * time.Second)
		testkit.Near(t, "read", in.Total(), 10*throttle.MB, 0.002)
		testkit.Near(t, "written", out.Total(), throttle.MB, 0.002)
	})
}

func TestDeadlinesEndWaitsAndCanMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(1000)
		lim.Pause()
		c, far := pipe(t, lim, lim)
		pump(far, far)
		for name, call := range map[string]func([]byte) (int, error){"Read": c.Read, "Write": c.Write} {
			start := time.Now()
			testkit.OK(c.SetDeadline(start.Add(time.Second)))
			time.AfterFunc(time.Millisecond, func() { testkit.OK(c.SetDeadline(start.Add(time.Minute))) })
			n, err := call([]byte{1})
			var netErr net.Error
			if n != 0 || !errors.As(err, &netErr) || !netErr.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s = %d, %v, want a timeout", name, n, err)
			}
			testkit.Near(t, name+" time", time.Since(start), time.Minute, 0)
		}
		lim.Resume()
		testkit.OK(c.SetDeadline(time.Time{}))
		testkit.Near(t, "written", testkit.Must(c.Write([]byte{1})), 1, 0)
		testkit.Near(t, "read", testkit.Must(c.Read([]byte{0})), 1, 0)
	})
}

func TestAStreamThatRetriesOnDeadlinesKeepsItsShare(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		lim, run := newBucket(throttle.MB), testkit.For(t, 20*time.Second)
		for range 49 {
			pump(throttle.NewWriter(io.Discard, lim, throttle.WithContext(t.Context())), testkit.Zeros{})
		}
		c, far := pipe(t, nil, lim)
		pump(io.Discard, far)
		written := 0
		for p := make([]byte, throttle.MB); run.Err() == nil; {
			testkit.OK(c.SetWriteDeadline(time.Now().Add(100 * time.Millisecond)))
			n, _ := c.Write(p)
			written += n
		}
		testkit.Within(t, "bytes", written, 200*throttle.KB, 420*throttle.KB)
	})
}

func TestConcurrentWritesDoNotInterleave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, far := pipe(t, nil, newBucket(1000))
		var wg sync.WaitGroup
		defer wg.Wait()
		for i := range byte(5) {
			wg.Go(func() { testkit.Must(c.Write(bytes.Repeat([]byte{i}, 100))) })
		}
		for p := range 5 {
			got := make([]byte, 100)
			testkit.Must(io.ReadFull(far, got))
			if bytes.Count(got, got[:1]) != 100 {
				t.Errorf("write %d arrived as %v", p, got)
			}
		}
	})
}

func TestNothingSkipsTheLimiter(t *testing.T) {
	near, far := testkit.TCPPair(t)
	pump(io.Discard, far)
	lim := newBucket(throttle.GB)
	var c net.Conn = throttle.NewConn(near, nil, lim)
	testkit.Must((&net.Buffers{make([]byte, 10), make([]byte, 20)}).WriteTo(c))
	testkit.Must(io.WriteString(c, "four"))
	testkit.Must(io.CopyN(c, testkit.Zeros{}, 100))
	testkit.Near(t, "bytes", lim.Stats().Bytes, 134, 0)
	if _, ok := c.(syscall.Conn); ok {
		t.Error("the socket can be reached through SyscallConn")
	}
}

func TestTLS(t *testing.T) {
	data := testkit.Data(200 * throttle.KB)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
	defer server.Close()
	lim := newBucket(throttle.MB)
	transport := server.Client().Transport.(*http.Transport)
	config := &tls.Config{RootCAs: transport.TLSClientConfig.RootCAs, ServerName: "127.0.0.1"}
	c := tls.Client(throttle.NewConn(testkit.Must(net.Dial("tcp", server.Listener.Addr().String())), lim, lim), config)
	defer func() { _ = c.Close() }()
	testkit.Must(io.WriteString(c, "GET / HTTP/1.0\r\n\r\n"))
	if got := testkit.Must(io.ReadAll(c)); !bytes.HasSuffix(got, data) {
		t.Error("the bytes differ")
	}
	testkit.Within(t, "bytes paid", lim.Stats().Bytes, 200*throttle.KB, 220*throttle.KB)
}

func TestDatagramsStayWhole(t *testing.T) {
	far := testkit.ListenUDP(t)
	lim := newBucket(10 * throttle.KB)
	c := throttle.NewConn(testkit.Must(net.Dial("udp", far.LocalAddr().String())), lim, lim)
	defer func() { testkit.OK(c.Close()) }()

	data, p := testkit.Data(1200), make([]byte, 2000)
	testkit.Must(c.Write(data))
	n, from, err := far.ReadFrom(p)
	testkit.OK(err)
	testkit.Must(far.WriteTo(p[:n], from))
	if n := testkit.Must(c.Read(p)); !bytes.Equal(p[:n], data) {
		t.Errorf("%d bytes came back, want the 1200 sent", n)
	}
	testkit.Near(t, "bytes paid", lim.Stats().Bytes, 2400, 0)
}

func TestHalfClose(t *testing.T) {
	near, far := testkit.TCPPair(t)
	c := throttle.NewConn(near, newBucket(throttle.MB), newBucket(throttle.MB))
	testkit.Must(io.WriteString(c, "request"))
	testkit.OK(c.CloseWrite())
	testkit.Must(far.Write(append(testkit.Must(io.ReadAll(far)), " seen"...)))
	testkit.OK(far.Close())
	if got := string(testkit.Must(io.ReadAll(c))); got != "request seen" || c.NetConn() != near {
		t.Errorf("the reply is %q", got)
	}

	c, _ = pipe(t, nil, nil)
	for _, err := range []error{c.CloseWrite(), c.CloseRead()} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v, want errors.ErrUnsupported", err)
		}
	}
}

func TestHalfCloseEndsAWait(t *testing.T) {
	near, _ := testkit.TCPPair(t)
	lim := newBucket(1)
	lim.Pause()
	c := throttle.NewConn(near, lim, lim)
	time.AfterFunc(10*time.Millisecond, func() { testkit.OK(errors.Join(c.CloseRead(), c.CloseWrite())) })
	_, readErr := c.Read([]byte{0})
	if _, err := c.Write([]byte{0}); !errors.Is(readErr, io.EOF) || !errors.Is(err, net.ErrClosed) {
		t.Errorf("Read: %v; Write: %v", readErr, err)
	}
}
