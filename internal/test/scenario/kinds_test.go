package scenario

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A udpStore has a UDP address and is no net.PacketConn, as a QUIC stream or a wrapper of a UDP socket is.
type udpStore struct{ tcpStore }

func (udpStore) LocalAddr() net.Addr { return &net.UDPAddr{} }

// A quicStore has a method of quic-go's streams.
type quicStore struct{ udpStore }

func (quicStore) CancelWrite(uint64) {}

func TestOnAUDPAddressNoCallIsCutThatMayBeADatagram(t *testing.T) {
	for name, c := range map[string]struct {
		quic       bool
		size, read int
		writes     []int
	}{
		"the largest datagram":      {false, 65_507, 65_507, []int{65_507}},
		"more than a datagram":      {false, 100_000, 64 << 10, slices.Repeat([]int{1000}, 100)},
		"a QUIC stream":             {true, 32_000, 9000, slices.Repeat([]int{1000}, 32)},
		"a packet in a QUIC stream": {true, 9000, 9000, []int{9000}},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			s, lim := &store{cost: roundTrip(0)}, newBucket(100*throttle.KB)
			var bare net.Conn = udpStore{tcpStore{store: s}}
			if c.quic {
				bare = quicStore{udpStore{tcpStore{store: s}}}
			}
			conn := throttle.NewConn(bare, lim, lim)
			testkit.Must(conn.Write(scratch[:c.size]))
			if diff := cmp.Diff(c.writes, s.sizes); diff != "" {
				t.Errorf("the writes: %s", diff)
			}
			testkit.Near(t, "read", testkit.Must(conn.Read(scratch[:c.size])), c.read, 0)
		})
	}
}

// A private has the connection in a field that is neither embedded nor exported.
type private struct {
	udpStore
	self *private
	conn net.Conn
}

func (p *private) Read(b []byte) (int, error)  { return p.conn.Read(b) }
func (p *private) Write(b []byte) (int, error) { return p.conn.Write(b) }
func (p *private) Close() error                { return p.conn.Close() }

func TestATypeThatHoldsAUDPSocketKeepsLargeDatagramsWhole(t *testing.T) {
	type inner struct{ net.Conn }
	far := testkit.ListenUDP(t)
	near, lim := testkit.Must(net.Dial("udp", far.LocalAddr().String())), newBucket(500*throttle.KB)
	hidden := &private{conn: struct{ net.Conn }{near}}
	hidden.self = hidden
	c := throttle.NewConn(&struct{ inner }{inner{hidden}}, lim, lim)
	defer func() { testkit.OK(c.Close()) }()

	p := make([]byte, 9100)
	testkit.Must(c.Write(p))
	n, from, err := far.ReadFrom(p)
	testkit.OK(err)
	testkit.Must(far.WriteTo(p[:n], from))
	testkit.Near(t, "bytes that came back", testkit.Must(c.Read(p)), len(p), 0)
	if n, err := c.Write(scratch[:70_000]); err == nil {
		t.Errorf("%d bytes were sent in parts, where the bare socket refuses them", n)
	}
}

// A terminal is a store that is also a file.
type terminal struct {
	*os.File
	s *store
}

func (t terminal) Write(p []byte) (int, error) { return t.s.Write(p) }

func TestAFileGetsAChunkAndAnyOtherStreamItsLeastSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{cost: roundTrip(0)}
		testkit.Must(throttle.NewWriter(terminal{os.Stdout, s}, newBucket(10_000)).Write(scratch[:200]))
		testkit.Must(throttle.NewWriter(terminal{os.Stdout, s}, newBucket(10)).Write(scratch[:2]))
		testkit.Must(throttle.NewWriter(s, newBucket(10)).Write(scratch[:20]))
		testkit.Must(throttle.NewWriter(s, newBucket(2000)).Write(scratch[:1024]))
		testkit.Must(throttle.NewWriter(tcpStore{store: s}, newBucket(2000)).Write(scratch[:2000]))
		if diff := cmp.Diff([]int{100, 100, 1, 1, 10, 10, 512, 512, 1448, 552}, s.sizes); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWithAlignment(t *testing.T) {
	testkit.Simulation(t)
	for way, tr := range transfers {
		if way == copyFromIt {
			continue // the store is not the stream that is wrapped
		}
		for _, c := range []struct {
			rate  throttle.Rate
			cost  time.Duration
			align int
		}{{1000, 0, 512}, {throttle.MB, 0, 4096}, {throttle.MB, 70 * time.Millisecond, 4096}, {throttle.MB, 0, 3000}, {throttle.MB, 0, 256 * throttle.KiB}} {
			testkit.Virtual(t, fmt.Sprint(way, c), func(t *testing.T) {
				lim := newBucket(c.rate)
				s := tr.start(t, lim, roundTrip(c.cost), 41*c.align, throttle.WithAlignment(c.align))
				time.Sleep(2100 * time.Millisecond)
				testkit.OK(lim.SetRate(c.rate * 7 / 10))
				time.Sleep(time.Second)
				s.change(func() {
					if i := slices.IndexFunc(s.sizes, func(n int) bool { return n%c.align != 0 }); i >= 0 {
						t.Errorf("call %d has %d bytes", i, s.sizes[i])
					}
				})
				total, _ := s.during(20 * time.Second)
				testkit.Near(t, "rate", total/20, int(c.rate)*7/10, 0.05)
			})
		}
	}
}

func TestAnAlignedWriteThatMeetsItsDeadlineStaysAligned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lim := &store{cost: roundTrip(0)}, newBucket(1000)
		c := throttle.NewConn(tcpStore{store: s}, nil, lim, throttle.WithAlignment(64))
		testkit.OK(c.SetWriteDeadline(time.Now().Add(500 * time.Millisecond)))
		n, _ := c.Write(scratch)
		if n == 0 || slices.ContainsFunc(s.sizes, func(n int) bool { return n%64 != 0 }) {
			t.Errorf("calls of %v", s.sizes)
		}
		testkit.Near(t, "bytes paid", lim.Stats().Bytes, int64(n), 0)
	})
}

func TestTheLastCallOfABufferNeedNotBeAligned(t *testing.T) {
	data := testkit.Data(100_001)
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		lim, aligned := newBucket(throttle.MB), throttle.WithAlignment(4096)
		testkit.Must(io.Copy(throttle.NewWriter(&out, lim, aligned), throttle.NewReader(bytes.NewReader(data), lim, aligned)))
		if !bytes.Equal(out.Bytes(), data) {
			t.Error("the bytes differ")
		}
	})
}
