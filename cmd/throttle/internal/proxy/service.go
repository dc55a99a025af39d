package proxy

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/fair"
)

const (
	dialTimeout = 30 * time.Second
	// graceTime is how long connections may go on once the proxy is to stop.
	graceTime = 5 * time.Second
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

	mu      sync.Mutex
	clients map[net.Conn]*relay // the relay is nil while dialing, and for plain HTTP requests
}

func (m *Mode) newService(totals limit.Totals, clientRate throttle.Rate) *service {
	s := &service{
		limits: &m.limits, totals: totals,
		up: perClient(totals.Up, clientRate), down: perClient(totals.Down, clientRate),
		log: slog.New(slog.DiscardHandler), slots: make(chan struct{}, m.maxConns), clients: map[net.Conn]*relay{},
	}
	if m.verbose {
		s.log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	go s.dropDeadClients()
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
			s.mu.Lock()
			defer s.mu.Unlock()
			s.clients[c] = nil
			return c.(*net.TCPConn), nil
		}
		if errors.Is(err, net.ErrClosed) {
			<-s.slots
			return nil, err
		}
		if !awaitDescriptors(err) {
			console.Warn(err)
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
	if !errors.Is(err, syscall.EMFILE) {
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

// relay connects a client to its target until both have ended. It first sends early, which was already read from the client.
func (s *service) relay(client, target *net.TCPConn, to string, early []byte) {
	start := time.Now()
	up, down := s.limitsOf(client)
	r := &relay{client: newEnd(client, down, s.limits.Options()), target: newEnd(target, up, s.limits.Options())}
	s.mu.Lock()
	s.clients[client] = r
	s.mu.Unlock()
	whole := r.run(early)
	s.logClosed(client, to, r.target.bytes, r.client.bytes, start, slog.Bool("reset", !whole))
}

func (s *service) logClosed(client net.Conn, to string, up, down int64, start time.Time, more ...slog.Attr) {
	s.log.LogAttrs(context.Background(), slog.LevelInfo, "connection closed", append([]slog.Attr{
		slog.String("client", client.RemoteAddr().String()), slog.String("target", to), slog.Int64("up", up), slog.Int64("down", down),
		slog.Duration("duration", time.Since(start).Round(time.Millisecond)),
	}, more...)...)
}

func (s *service) relays() []*relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(s.clients)), func(r *relay) bool { return r == nil })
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

// stop waits up to graceTime for finished, and reports whether that came. It then calls cut for each relay that is left.
func (s *service) stop(finished func() bool, cut func(*relay)) bool {
	inTime := awaitCondition(graceTime, finished)
	for _, r := range s.relays() {
		cut(r)
	}
	awaitCondition(time.Second, func() bool { return len(s.relays()) == 0 }) // for their lines in the log
	limit.Leave(s.totals.Up, s.totals.Down)
	return inTime
}

// awaitCondition polls holds for up to timeout, and reports whether it became true.
func awaitCondition(timeout time.Duration, holds func() bool) bool {
	start := time.Now()
	for !holds() {
		if time.Since(start) > timeout {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}
