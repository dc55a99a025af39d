// Package soak_test runs thousands of real connections through chains and nested groups for minutes: plain, shaped,
// with a fixed cost for each call, and over HTTP. It then runs processes under one total and two quotas, and stops and
// kills them. Run it with make soak.
package soak_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

var duration = flag.Duration("soak", 0, "how long to run the soak test")

const (
	connections = 2000
	tenants     = 20
	topRate     = 20 * throttle.MB
)

// A world is the limiters that all transfers share, and what those have done.
type world struct {
	*testing.T
	data    []byte
	total   *bucket.Limiter
	intake  *period.Limiter
	tenants [tenants]*fair.Share
	groups  [2 * tenants]*fair.Group // one for each tenant, and one more inside each of those
	servers []*httptest.Server
	clients *fair.Keyed[int]

	ln      net.Listener
	pairing sync.Mutex

	sent, received, transfers, closed, timeouts atomic.Int64
	grownCalls, wholeResponses, cutResponses    atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, data: testkit.Data(throttle.MB), ln: testkit.Listen(t)}
	// With the default burst, the slow calls would let the total save up a second of its rate, which would hide a fault.
	w.total = testkit.Must(bucket.New(topRate, bucket.WithBurstTime(50*time.Millisecond)))
	w.intake = testkit.Must(period.New(2*topRate, period.WithPeriod(50*time.Millisecond)))
	top := fair.New(w.total)
	for i := range tenants {
		w.tenants[i] = testkit.Must(top.Share(1 + i))
		w.groups[i] = fair.New(w.tenants[i])
		w.groups[tenants+i] = fair.New(testkit.Must(w.groups[i].Share(10)))
	}
	w.clients = fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(200 * throttle.KB) })
	w.servers = w.startServers()
	return w
}

// limiter returns a chain of some client's bucket and a new share of some group.
func (w *world) limiter(r *rand.Rand) throttle.Limiter {
	share := testkit.Must(w.groups[r.IntN(len(w.groups))].Share(1 + r.IntN(5)))
	return throttle.Chain(w.clients.Get(r.IntN(10*connections)), share)
}

func TestSoak(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs this")
	}
	goroutines, heap := runtime.NumGoroutine(), testkit.Heap()
	w, ctx := newWorld(t), testkit.For(t, *duration)
	var wg sync.WaitGroup
	for i := range connections {
		wg.Go(func() {
			for r := rand.New(rand.NewPCG(1, uint64(i))); ctx.Err() == nil && !t.Failed(); {
				if i%10 == 0 {
					w.download(r)
				} else {
					w.transfer(r)
				}
			}
		})
	}
	peak := w.steer(ctx)
	w.total.Resume()
	testkit.OK(w.total.SetRate(topRate))
	wg.Wait()
	for _, server := range w.servers {
		server.Close()
	}

	// A burst, and what a late timer held back.
	testkit.Within(t, "the most that a window had beyond its rate", peak, 0, topRate/10)
	testkit.Eventually(t, "exactly what was sent is paid", func() bool { return w.total.Stats().Bytes == w.sent.Load() })
	testkit.Near(t, "bytes paid by readers", w.intake.Stats().Bytes, w.received.Load(), 0)
	testkit.Eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
	t.Logf("%d transfers, %d MB, %d closed early, %d deadlines; a window had at most %.0f kB beyond its rate",
		w.transfers.Load(), w.sent.Load()/throttle.MB, w.closed.Load(), w.timeouts.Load(), peak/throttle.KB)
	for what, count := range map[string]int64{
		"calls that had grown": w.grownCalls.Load(), "whole responses": w.wholeResponses.Load(), "cut responses": w.cutResponses.Load(),
	} {
		t.Log(count, what)
		testkit.Within(t, what, count, 1, math.MaxInt64)
	}
	// The runtime keeps a record of a few hundred bytes for each goroutine that it has ever needed at once.
	grown := testkit.Heap() - heap
	t.Logf("the heap grew by %d kB", grown/throttle.KB)
	testkit.Within(t, "growth of the heap", grown, -throttle.MB, connections*2*throttle.KB)
}

// steer changes rates, pauses and weights at random. It returns the most that any window had beyond its rate.
func (w *world) steer(ctx context.Context) (peak float64) {
	r := rand.New(rand.NewPCG(2, 0))
	var level float64
	var last int64
	since := time.Now()
	audit := func(rate throttle.Rate) {
		sent, before := w.sent.Load(), time.Now()
		granted := w.total.Stats().Bytes
		level = max(0, level+float64(granted-last)-float64(rate)*time.Since(since).Seconds())
		last, since, peak = granted, before, max(peak, level)
		if sent > granted {
			w.Errorf("%d bytes were sent, and only %d granted", sent, granted)
		}
	}
	for ctx.Err() == nil && !w.Failed() {
		rate := []throttle.Rate{0, 10 * throttle.KB, throttle.MB, topRate / 2, topRate, topRate}[r.IntN(6)]
		if rate == 0 {
			w.total.Pause()
		} else {
			testkit.OK(w.total.SetRate(rate))
			w.total.Resume()
		}
		testkit.OK(w.tenants[r.IntN(tenants)].SetWeight(1 + r.IntN(100)))
		testkit.OK(w.intake.SetRate(throttle.Rate(topRate/2 + r.IntN(2*topRate))))
		audit(topRate)
		for range 1 + r.IntN(50) {
			time.Sleep(20 * time.Millisecond)
			audit(rate)
		}
	}
	return peak
}

func (w *world) connect() (near, far net.Conn) {
	w.pairing.Lock()
	defer w.pairing.Unlock()
	return testkit.Must(net.Dial("tcp", w.ln.Addr().String())), testkit.Must(w.ln.Accept())
}

// transfer sends one message, and checks that the peer got exactly what the writes reported.
func (w *world) transfer(r *rand.Rand) {
	near, far := w.connect()
	testkit.OK(near.(*net.TCPConn).SetWriteBuffer(8 * throttle.KiB)) // so that a stalled peer blocks a write
	lim := w.limiter(r)
	var opts []throttle.Option
	size := 200 << r.IntN(12)
	switch r.IntN(4) {
	case 0:
		opts = append(opts, throttle.WithShaping())
	case 1:
		near, size = remoteConn{near, w}, max(size, 10*throttle.KB) // small writes would take minutes
	}
	out := throttle.NewConn(near, nil, lim, opts...)
	message := w.data[r.IntN(500_000):][:r.IntN(300_000)]

	sum, readerRand := make(chan uint32), rand.New(rand.NewPCG(3, r.Uint64()))
	go func() { sum <- w.receive(readerRand, throttle.NewConn(far, w.intake, nil, opts...)) }()
	if r.IntN(4) == 0 {
		defer time.AfterFunc(upTo(r, 20*time.Second), func() { _ = out.Close() }).Stop()
	}
	n := w.send(r, out, message, size)
	_ = out.Close()
	if <-sum != crc32.ChecksumIEEE(message[:n]) {
		w.Errorf("the checksum of %d bytes differs", n)
	}
	w.transfers.Add(1)
}

// A remoteConn has a fixed cost for each write, so that its wrapper makes the writes grow.
type remoteConn struct {
	net.Conn
	world *world
}

func (c remoteConn) Write(p []byte) (int, error) {
	if len(p) > 2*throttle.KB { // more than any chunk of the client's bucket, or a segment
		c.world.grownCalls.Add(1)
	}
	time.Sleep(100 * time.Millisecond)
	return c.Conn.Write(p)
}

func upTo(r *rand.Rand, d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }

func (w *world) send(r *rand.Rand, c *throttle.ThrottledConn, message []byte, size int) (sent int) {
	for sent < len(message) {
		_ = c.SetWriteDeadline(time.Now().Add(upTo(r, 3*time.Second)))
		part := message[sent:min(sent+size, len(message))]
		var n int64
		var err error
		if r.IntN(2) == 0 {
			n, err = c.ReadFrom(bytes.NewReader(part))
		} else {
			n, err = bytes.NewReader(part).WriteTo(c)
		}
		sent += int(n)
		w.sent.Add(n)
		if errors.Is(err, net.ErrClosed) {
			w.closed.Add(1)
			break
		} else if !w.goesOn(err) {
			break
		}
	}
	return sent
}

func (w *world) receive(r *rand.Rand, c *throttle.ThrottledConn) uint32 {
	defer func() { testkit.OK(c.Close()) }()
	sum, buf := crc32.NewIEEE(), make([]byte, 1<<(9+r.IntN(7)))
	for {
		if r.IntN(200) == 0 {
			time.Sleep(upTo(r, 5*time.Second))
		}
		testkit.OK(c.SetReadDeadline(time.Now().Add(upTo(r, 3*time.Second))))
		n, err := c.Read(buf)
		testkit.Must(sum.Write(buf[:n]))
		w.received.Add(int64(n))
		if errors.Is(err, io.EOF) || !w.goesOn(err) {
			return sum.Sum32()
		}
	}
}

func (w *world) goesOn(err error) bool {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.timeouts.Add(1)
	} else if err != nil {
		w.Error(err)
		return false
	}
	return true
}
