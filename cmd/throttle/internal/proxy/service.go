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
	"github.com/throttle/throttle/internal/shape"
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
	// tracksUploads is set for a program. It rules out splicing, which a port keeps.
	tracksUploads bool

	accepting    outage
	accepted     atomic.Int64
	movedEarlier atomic.Int64 // what moved returned between one and two seconds ago
	draining     atomic.Bool
	lost         atomic.Bool // reportLoss was called

	mu      sync.Mutex
	clients map[net.Conn]*client
}

// A client is an accepted connection. The service's mutex guards the setting of its pointers.
type client struct {
	conn   *net.TCPConn
	relay  *relay        // nil while dialing, and for plain HTTP requests
	upload *upload       // the latest one of a program, or nil
	shaper *shape.Shaper // shared by its uploads, since a new one would take the small window for the user's setting
	sent   atomic.Bool   // it will send no more, and nothing that it sent is waiting
}

func (m *Mode) newService(totals limit.Totals, clientRate throttle.Rate) *service {
	up, down := totals.ForStreams()
	s := &service{
		limits: &m.limits, totals: totals,
		up: perClient(up, clientRate), down: perClient(down, clientRate),
		log: slog.New(slog.DiscardHandler), slots: make(chan struct{}, m.maxConns), clients: map[net.Conn]*client{},
		accepting:     outage{of: "accepting connections", say: console.Say},
		tracksUploads: m.flags.NArg() > 0,
	}
	if m.verbose {
		s.log = slog.New(slog.NewTextHandler(consoleLines{}, nil))
	}
	go s.dropDeadClients()
	go s.sampleTraffic()
	return s
}

// accept returns the next client once there is room for it, or fails when ctx has ended. Until then the client waits in
// the kernel's backlog, where it holds no descriptor. The caller passes it to release in the end.
func (s *service) accept(ctx context.Context, ln net.Listener) (*net.TCPConn, error) {
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, net.ErrClosed
	}
	for {
		c, err := ln.Accept()
		if err == nil {
			s.accepting.record(time.Now(), nil)
			s.accepted.Add(1)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.clients[c] = &client{conn: c.(*net.TCPConn)}
			return c.(*net.TCPConn), nil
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

// release frees the slot of a client. A second call does nothing.
func (s *service) release(client net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.clients[client]; held {
		delete(s.clients, client)
		<-s.slots
	}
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
	if !limit.IsPaused(s.totals.Up) || !limit.IsPaused(s.totals.Down) {
		return
	}
	ctx, resumed := context.WithCancel(ctx)
	defer resumed()
	for _, total := range []limit.Limiter{s.totals.Up, s.totals.Down} {
		go func() {
			_, _ = total.Take(ctx, 0)
			resumed()
		}()
	}
	<-ctx.Done()
}

func (s *service) dial(ctx context.Context, network, address string) (net.Conn, error) {
	for {
		c, err := (&net.Dialer{Timeout: dialTimeout, Control: s.limits.Control}).DialContext(ctx, network, address)
		if !awaitDescriptors(err) {
			return c, err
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

// relay connects a client to its target until both have ended. It first sends early, which was already read from the client.
func (s *service) relay(client, target *net.TCPConn, to string, early []byte) {
	start := time.Now()
	up, down := s.limitsOf(client)
	if isLocal(target) && !isLocal(client) {
		s.totals.WatchClient(client)
	} else {
		s.totals.WatchTarget(target)
	}
	r := &relay{client: newEnd(client, down, s.limits.Options()), target: newEnd(target, up, s.limits.Options())}
	if s.tracksUploads {
		r.upload = s.startUpload(client, client, to)
	}
	s.mu.Lock()
	s.clients[client].relay = r
	s.mu.Unlock()
	whole := r.run(early)
	s.logClosed(client, to, r.target.bytes, r.client.bytes, start, slog.Bool("reset", !whole))
}

func (s *service) snapshot() []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.clients))
}

func (s *service) relays() (relays []*relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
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

// sampleTraffic keeps movedEarlier up to date.
func (s *service) sampleTraffic() {
	var last int64
	for range time.Tick(time.Second) {
		s.movedEarlier.Store(last)
		last = s.moved()
	}
}

// dropDeadClients resets the connections whose clients go away during a pause. At any other time a write finds that out.
func (s *service) dropDeadClients() {
	for range time.Tick(time.Second) {
		if limit.IsPaused(s.totals.Up) || limit.IsPaused(s.totals.Down) {
			for _, r := range s.relays() {
				go r.resetIfClientIsDead()
			}
		}
	}
}
