//go:build linux

package main

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
)

// A sharedLink is a bottleneck with a neighbour, on which flows come and go. Its figures can be read after stopAt.
type sharedLink struct {
	route
	direction direction
	network   *network
	tap       *tap
	prober    *neighbour
	began     time.Time
	flows     []*flow
	probes    []probe
}

// A flow is one or more connections whose bytes are counted together.
type flow struct {
	conns   []net.Conn
	running sync.WaitGroup
	mu      sync.Mutex
	reads   series
}

func newSharedLink(r route, d direction) *sharedLink {
	l := &sharedLink{route: r, direction: d, network: newNetwork(r), began: time.Now()}
	l.network.sender.sysctl("ipv4/tcp_wmem", "4096 16384 33554432") // the usual 4 MiB cannot fill the longest queue
	l.tap = newTap(l.network.router, l.began)
	l.prober = newNeighbour(l.network, 10*ms) // which takes 0.6% of the slowest link
	return l
}

// sides returns the host that has the limiter, and the other.
func (l *sharedLink) sides() (near, far host) {
	if l.direction == upload {
		return l.network.sender, l.network.receiver
	}
	return l.network.receiver, l.network.sender
}

// listen uses plain TCP, on which every socket option works.
func (h host) listen(on netip.AddrPort) (ln net.Listener) {
	config := new(net.ListenConfig)
	config.SetMultipathTCP(false)
	h.do(func() { ln = testkit.Must(config.Listen(context.Background(), "tcp", on.String())) })
	return ln
}

// connect dials an address of the far host.
func (l *sharedLink) connect(to netip.Addr, dialer net.Dialer) (near, far net.Conn) {
	nearHost, farHost := l.sides()
	ln := farHost.listen(netip.AddrPortFrom(to, 0))
	nearHost.do(func() { near = testkit.Must(dialer.Dial("tcp", ln.Addr().String())) })
	far = testkit.Must(ln.Accept())
	testkit.OK(ln.Close())
	return near, far
}

// startNice starts a connection to each address under one nice limiter. Each has demand to send, or Unlimited.
func (l *sharedLink) startNice(demand throttle.Rate, to ...netip.Addr) *flow {
	f, lim := l.newFlow(), testkit.Must(nice.New(throttle.Unlimited))
	if _, far := l.sides(); len(to) == 0 {
		to = []netip.Addr{far.addr}
	}
	for _, addr := range to {
		near, far := l.connect(addr, net.Dialer{Control: throttle.ShapingControl})
		if l.direction == upload {
			testkit.OK(lim.WatchWrites(near))
			l.run(f, throttle.NewConn(near, nil, lim, throttle.WithShaping()), far, demand)
		} else {
			testkit.OK(lim.WatchReads(near))
			l.run(f, far, throttle.NewConn(near, lim, nil, throttle.WithShaping()), demand)
		}
	}
	return f
}

// startRival starts one connection without a limit.
func (l *sharedLink) startRival(congestionControl string) *flow {
	_, farHost := l.sides()
	f := l.newFlow()
	sender, receiver := l.connect(farHost.addr, net.Dialer{})
	if l.direction == download {
		sender, receiver = receiver, sender
	}
	testkit.OK(testkit.Must(socketOf(sender).SyscallConn()).Control(func(fd uintptr) {
		testkit.OK(unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, congestionControl))
	}))
	l.run(f, sender, receiver, throttle.Unlimited)
	return f
}

func (l *sharedLink) newFlow() *flow {
	l.flows = append(l.flows, new(flow))
	return l.flows[len(l.flows)-1]
}

// run moves bytes until the flow is stopped. A demand falls due in blocks, and a sender that is late catches up.
func (l *sharedLink) run(f *flow, sender, receiver net.Conn, demand throttle.Rate) {
	f.conns = append(f.conns, sender, receiver)
	f.running.Go(func() {
		for buf, due := make([]byte, bufferSize), time.Now(); ; {
			if _, err := sender.Write(buf); err != nil {
				return
			}
			due = due.Add(bufferSize * second / time.Duration(demand))
			time.Sleep(time.Until(due))
		}
	})
	f.running.Go(func() {
		for buf := make([]byte, bufferSize); ; {
			n, err := receiver.Read(buf)
			if err != nil {
				return
			}
			f.mu.Lock()
			f.reads.add(time.Since(l.began), n)
			f.mu.Unlock()
		}
	})
}

func (f *flow) stop() {
	for _, c := range f.conns {
		abort(c)
	}
	f.conns = nil
	f.running.Wait()
}

func (l *sharedLink) runUntil(at time.Duration) { time.Sleep(at - time.Since(l.began)) }

func (l *sharedLink) stopAt(end time.Duration) {
	l.runUntil(end)
	for _, f := range l.flows {
		f.stop()
	}
	l.prober.close(l.queue)
	l.tap.close()
	l.network.close()
	l.probes = l.prober.probes(l.tap)
}

// part returns what a flow received, as a part of the payload that the link carries.
func (l *sharedLink) part(f *flow, from, to time.Duration) float64 {
	return f.reads.between(from, to).total() / bytesIn(to-from, l.payloadRate())
}

// medianDelay returns the neighbour's.
func (l *sharedLink) medianDelay(from, to time.Duration) string {
	return delayOf(l.probes, 50, from, to)
}
