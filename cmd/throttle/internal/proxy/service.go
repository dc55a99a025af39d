package proxy

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/sys"
)

const (
	dialTimeout = 30 * time.Second
	// spareDescriptors are kept for the standard streams, the listener, Redis and name lookups.
	spareDescriptors = 32
	// manyDescriptors stands for a descriptor limit that is unknown or infinite.
	manyDescriptors = 1 << 30
)

// defaultMaxConns allows two descriptors for each connection.
func defaultMaxConns() int { return max(1, (descriptorLimit()-spareDescriptors)/2) }

// A service holds the limiters and connections of a proxy, for a fixed target or for a program.
type service struct {
	limits   *limit.Flags
	totals   limit.Totals
	up, down *fair.Keyed[netip.Addr]
	log      *slog.Logger
	slots    chan struct{} // a semaphore for --max-conns
	// loopback is the listener if only programs on this machine can reach it, and their uploads are shaped.
	loopback *net.TCPListener

	accepting    outage
	accepted     atomic.Int64
	movedEarlier atomic.Int64 // what moved returned between one and two seconds ago
	programEnded atomic.Bool  // and its connections are being given time to finish
	lost         atomic.Bool  // reportLoss was called

	mu      sync.Mutex
	clients map[*client]struct{}
}

// A client is an accepted connection.
type client struct {
	conn    *net.TCPConn
	shaper  *sys.Shaper // of what it sends, if it is on loopback
	stalled atomic.Bool // the shaper is to open the window wide
	relay   *relay      // nil while dialing; the service's mutex guards it
	sent    atomic.Bool // it will send no more, and nothing that it sent is waiting
}

func (m *Mode) newService(totals limit.Totals, clientRate throttle.Rate, ln net.Listener) *service {
	up, down := totals.ForStreams()
	s := &service{
		limits: &m.limits, totals: totals,
		up: perClient(up, clientRate), down: perClient(down, clientRate),
		log: slog.New(slog.DiscardHandler), slots: make(chan struct{}, m.maxConns), clients: map[*client]struct{}{},
		accepting: outage{of: "accepting connections", say: console.Say},
	}
	if m.verbose {
		s.log = slog.New(slog.NewTextHandler(consoleLines{}, nil))
	}
	if ln.Addr().(*net.TCPAddr).IP.IsLoopback() && len(m.limits.Options()) > 0 {
		s.loopback = ln.(*net.TCPListener)
	}
	s.sizeSegments()
	go s.checkRelays()
	go s.sample()
	return s
}

// accept returns the next client once there is room for it, or fails when ctx has ended. Until then the client waits in
// the kernel's backlog, where it holds no descriptor. The caller passes it to release in the end.
func (s *service) accept(ctx context.Context, ln net.Listener) (*client, error) {
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, net.ErrClosed
	}
	for {
		c, err := ln.Accept()
		if err == nil {
			s.accepting.record(time.Now(), nil)
			return s.admit(c.(*net.TCPConn)), nil
		}
		if errors.Is(err, net.ErrClosed) {
			<-s.slots
			return nil, err
		}
		if !awaitDescriptors(err) {
			s.accepting.record(time.Now(), err)
			time.Sleep(time.Second)
		}
	}
}

func (s *service) admit(conn *net.TCPConn) *client {
	resetOnClose(conn)
	c := &client{conn: conn}
	s.shapeUpload(c)
	s.accepted.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[c] = struct{}{}
	return c
}

// release frees the slot of a client.
func (s *service) release(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	<-s.slots
}

// awaitDescriptors waits a little and reports true, if err is a lack of descriptors. Go keeps a pool of pipes for
// splicing, and closes the idle ones only in a garbage collection.
func awaitDescriptors(err error) bool {
	if !errno.IsOutOfDescriptors(err) {
		return false
	}
	runtime.GC()
	time.Sleep(100 * time.Millisecond)
	return true
}

// awaitResume waits while both directions are paused, or until ctx ends.
func (s *service) awaitResume(ctx context.Context) {
	if !s.totals.Up.IsPaused() || !s.totals.Down.IsPaused() {
		return
	}
	ctx, resumed := context.WithCancel(ctx)
	defer resumed()
	for _, total := range []*limit.Limit{s.totals.Up, s.totals.Down} {
		go func() {
			_, _ = total.Take(ctx, 0)
			resumed()
		}()
	}
	<-ctx.Done()
}

func (s *service) dial(address string) (*net.TCPConn, error) {
	for {
		c, err := (&net.Dialer{Timeout: dialTimeout, Control: s.limits.Control}).Dial("tcp", address)
		if err == nil {
			resetOnClose(c.(*net.TCPConn))
			return c.(*net.TCPConn), nil
		}
		if !awaitDescriptors(err) {
			return nil, err
		}
	}
}

func (s *service) limitsOf(client net.Conn) (up, down throttle.Limiter) {
	host := client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	return s.up.Get(host), s.down.Get(host)
}

// isLocal reports whether the peer of c is on this machine.
func isLocal(c net.Conn) bool {
	own, peer := c.LocalAddr().(*net.TCPAddr), c.RemoteAddr().(*net.TCPAddr)
	return peer.IP.IsLoopback() || peer.IP.Equal(own.IP)
}

// relay runs r, which connects c to its target, until both have ended.
func (s *service) relay(c *client, r *relay, to string) {
	start := time.Now()
	if isLocal(r.target.conn) && !isLocal(c.conn) {
		s.totals.WatchClient(c.conn)
	} else {
		s.totals.WatchTarget(r.target.conn)
	}
	s.mu.Lock()
	c.relay = r
	s.mu.Unlock()
	whole := r.run()
	s.logClosed(c.conn, to, r.target.bytes, r.client.bytes, start, slog.Bool("reset", !whole))
}

func (s *service) snapshot() []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.clients))
}

func (s *service) relays() (relays []*relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		if c.relay != nil {
			relays = append(relays, c.relay)
		}
	}
	return relays
}

// sockets returns the connections to the clients, and to the targets of the relays.
func (s *service) sockets() (conns []*net.TCPConn) {
	for _, c := range s.snapshot() {
		conns = append(conns, c.conn)
	}
	for _, r := range s.relays() {
		conns = append(conns, r.target.conn)
	}
	return conns
}

// moved returns how many bytes have passed, in both directions.
func (s *service) moved() int64 { return s.totals.Up.Stats().Bytes + s.totals.Down.Stats().Bytes }

// sample keeps movedEarlier and the size of segments up to date.
func (s *service) sample() {
	var last int64
	for range time.Tick(time.Second) {
		s.movedEarlier.Store(last)
		last = s.moved()
		s.sizeSegments()
	}
}

// checkRelays looks once a second for what a relay cannot find out while its calls wait.
func (s *service) checkRelays() {
	for range time.Tick(time.Second) {
		paused := s.totals.Up.IsPaused() || s.totals.Down.IsPaused()
		for _, r := range s.relays() {
			if paused { // at any other time, a write finds a client that has gone away
				go r.resetIfClientIsDead()
			}
			r.widenIfStalled()
		}
	}
}
