//go:build linux

package main

import (
	"cmp"
	"log"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
)

// bufferSize is that of io.Copy.
const bufferSize = 32 << 10

// A setup describes a transfer over the network.
type setup struct {
	route
	direction  direction
	rate       throttle.Rate
	busy, idle int    // connections that share the rate; zero busy ones means one
	neighbour  bool   // whether to measure a neighbour's delay
	tcpWmem    string // the sender's sysctl of that name, if it must differ from the default
}

// A transfer sends bytes from start until stopAt. Its figures can be read after that.
type transfer struct {
	setup
	limit limit

	network            *network
	senders, receivers []net.Conn
	tap                *tap
	prober             *neighbour
	began              time.Time
	running            sync.WaitGroup
	stopping           atomic.Bool

	readsMu sync.Mutex
	reads   series // by the receiving program
	probes  []probe
	end     time.Duration
	sent    sendCounts // by the end
}

type sendCounts struct{ all, retransmitted uint64 }

func start(c contender, s setup) *transfer {
	t := &transfer{setup: s, network: newNetwork(s.route)}
	if s.tcpWmem != "" {
		t.network.sender.sysctl("ipv4/tcp_wmem", s.tcpWmem)
	}
	busy := cmp.Or(s.busy, 1)
	t.limit = c.newLimit(s.rate)
	t.senders, t.receivers = connect(t.network, t.limit, s.direction, busy+s.idle)
	t.began = time.Now()
	t.tap = newTap(t.network.router, t.began)
	if s.neighbour {
		t.prober = newNeighbour(t.network, ms)
	}
	for _, conn := range t.receivers {
		t.running.Go(func() { t.checkEnd(c, t.receive(conn)) })
	}
	for _, conn := range t.senders[:busy] {
		t.running.Go(func() { t.checkEnd(c, t.send(conn)) })
	}
	return t
}

func (t *transfer) send(c net.Conn) error {
	for buf := make([]byte, bufferSize); ; {
		if _, err := c.Write(buf); err != nil {
			return err
		}
	}
}

func (t *transfer) receive(c net.Conn) error {
	for buf := make([]byte, bufferSize); ; {
		n, err := c.Read(buf)
		if err != nil {
			return err
		}
		t.record(n)
	}
}

func (t *transfer) record(n int) {
	t.readsMu.Lock()
	defer t.readsMu.Unlock()
	t.reads.add(time.Since(t.began), n)
}

// stallUntil keeps the receiver from reading, by holding the lock that it needs after each read.
func (t *transfer) stallUntil(at time.Duration) {
	t.readsMu.Lock()
	defer t.readsMu.Unlock()
	t.runUntil(at)
}

func (t *transfer) checkEnd(c contender, err error) {
	if !t.stopping.Load() {
		log.Fatalf("the %s %s failed: %v", c.name, t.direction, err)
	}
}

func (t *transfer) runUntil(at time.Duration) { time.Sleep(at - time.Since(t.began)) }

func (t *transfer) sentSoFar() (counts sendCounts) {
	for _, c := range t.senders {
		info := tcpInfo(c)
		counts.all += info.Bytes_sent
		counts.retransmitted += info.Bytes_retrans
	}
	return counts
}

func (t *transfer) stopAt(end time.Duration) {
	t.runUntil(end)
	t.end, t.sent = end, t.sentSoFar()
	if t.neighbour {
		t.prober.close(t.queue)
	}
	t.stopping.Store(true)
	for _, c := range slices.Concat(t.senders, t.receivers) {
		abort(c)
	}
	t.running.Wait()
	t.tap.close()
	t.network.close()
	if t.neighbour {
		t.probes = t.prober.probes(t.tap)
	}
}

// setRate changes the limit, and with it the rate to which the figures refer.
func (t *transfer) setRate(r throttle.Rate) {
	t.rate = r
	t.limit.setRate(r)
}
