package nice

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/throttle/throttle/internal/sys"
)

const (
	// socketTime lengthens a step for each watched socket, so that reading them takes a small part of a core.
	socketTime = 50 * time.Microsecond
	// spareHosts is how many hosts without a connection keep their base delay.
	spareHosts = 1000
)

var errUntimed = fmt.Errorf("nice: the connection has no TCP timestamps, without which the round trip of reads is unknown before Linux 6.2: %w",
	errors.ErrUnsupported)

// WatchWrites makes the limiter follow the round trips of what is sent on c, until c is closed. It
// limits nothing by itself: wrap c too, before or after this call.
//
// The connection must be TCP, or wrap it and have a method NetConn, as a tls.Conn and a [throttle.ThrottledConn] do.
// For any other, and on systems other than Linux, the error is [errors.ErrUnsupported]; use [Limiter.Observe] there.
func (l *Limiter) WatchWrites(c net.Conn) error { return l.watch(c, (*watch).sent) }

// WatchReads is [Limiter.WatchWrites] for what is received on c. Before Linux 6.2, the error is also
// [errors.ErrUnsupported] if the connection has no TCP timestamps. Its writes can still be watched.
func (l *Limiter) WatchReads(c net.Conn) error { return l.watch(c, (*watch).received) }

func (l *Limiter) watch(c net.Conn, sample sampler) error {
	if l.inner() == nil {
		return errNotMade
	}
	if c == nil {
		return errors.New("nice: there is no connection to watch")
	}
	c = sys.Innermost(c)
	socket, isSocket := c.(syscall.Conn)
	peer, isTCP := c.RemoteAddr().(*net.TCPAddr)
	if !isSocket || !isTCP {
		return fmt.Errorf("nice: a %T has no round trip times, as a TCP socket has; call Observe: %w", c, errors.ErrUnsupported)
	}
	meter, err := sys.NewMeter(socket)
	if err != nil {
		return fmt.Errorf("nice: reading the round trip of a connection: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.watched.add(meter.Read, peer.AddrPort().Addr(), sample); err != nil {
		return err
	}
	l.beginSteering()
	return nil
}

// A sampler compares a new reading with the last. It reports false if nothing was moved and timed in its direction.
type sampler func(w *watch, now sys.Reading) (sample, bool)

// A watch is one direction of one connection.
type watch struct {
	read   func() (sys.Reading, bool) // false once it is closed
	sample sampler
	host   netip.Addr
	path   *path
	last   sys.Reading
}

func (w *watch) sent(now sys.Reading) (sample, bool) {
	acks := min(now.SegmentsIn-w.last.SegmentsIn, now.DataSegmentsOut-w.last.DataSegmentsOut) // of new data
	s := sample{path: w.path, delivered: now.Acked - w.last.Acked}
	// The kernel's round trip is a moving average that gives each acknowledgement an eighth. At a low rate that lags by
	// seconds, so take out what is left of the old value.
	old := math.Pow(7.0/8, float64(max(acks, 1)))
	s.delay = time.Duration((float64(now.RTT) - old*float64(w.last.RTT)) / (1 - old))
	s.delay = max(s.delay, now.MinRTT)
	return s, s.delivered > 0 && s.delay > 0
}

func (w *watch) received(now sys.Reading) (sample, bool) {
	s := sample{path: w.path, delivered: now.Received - w.last.Received}
	s.delay, s.receiving = max(now.ReceiveRTT, now.MinRTT), true
	return s, s.delivered > 0 && s.delay > 0
}

// A watchList holds the watched connections, and the paths to their hosts. A path outlives its connections, because
// one that is opened while the queue is full would take that queue for a part of the path.
type watchList struct {
	watches []*watch
	paths   map[netip.Addr]*path
	tidyAt  int // the number of watches at which add looks for closed ones

	// handshakes holds the round trip of the newest connection to each host since the last read. A short connection
	// closes before it is read, so this is all that it tells.
	handshakes map[*path]sample
}

func (l *watchList) add(read func() (sys.Reading, bool), host netip.Addr, sample sampler) error {
	first, _ := read()
	w := &watch{read: read, sample: sample, host: host, last: first}
	handshake, _ := sample(w, first)
	if handshake.receiving && first.ReceiveUntimed {
		return errUntimed
	}
	if len(l.watches) >= l.tidyAt { // a limiter that nobody calls takes no steps
		l.watches = slices.DeleteFunc(l.watches, func(w *watch) bool { _, open := w.read(); return !open })
		l.tidyAt = 2 * len(l.watches)
	}
	if l.paths == nil || len(l.paths) > spareHosts+2*len(l.watches) {
		l.keepPathsInUse()
	}
	if l.paths[host] == nil {
		l.paths[host] = new(path)
	}
	w.path = l.paths[host]
	l.watches = append(l.watches, w)
	if first.MinRTT > 0 { // it is zero if the connection has closed, or the kernel has no sample yet
		handshake.path, handshake.delay = w.path, first.MinRTT
		l.handshakes[w.path] = handshake
	}
	return nil
}

func (l *watchList) keepPathsInUse() {
	l.handshakes = map[*path]sample{}
	l.paths = maps.Collect(func(yield func(netip.Addr, *path) bool) {
		for _, w := range l.watches {
			yield(w.host, w.path)
		}
	})
}

// read returns the new handshakes, which have delivered nothing, and then a sample of each connection that has moved
// bytes. It forgets the connections that are closed.
func (l *watchList) read() []sample {
	samples := slices.Collect(maps.Values(l.handshakes))
	clear(l.handshakes)
	l.watches = slices.DeleteFunc(l.watches, func(w *watch) bool {
		now, open := w.read()
		if s, moved := w.sample(w, now); open && moved {
			samples, w.last = append(samples, s), now
		}
		return !open
	})
	return samples
}

func (l *watchList) leastStep() time.Duration { return time.Duration(len(l.watches)) * socketTime }
