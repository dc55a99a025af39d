package limit

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/nice"
)

const (
	// unwatchedRate is the floor of package nice, which is the only rate that is known to give way on any link.
	unwatchedRate = 10 * throttle.KB
	// closePoll is how often a connection that cannot be watched is checked for its end.
	closePoll = time.Second
)

// niceLimiters give way to other traffic, as --nice asks. They stand in a chain before the totals, which are thus their
// ceilings, however those are set or shared.
type niceLimiters struct {
	up, down *nice.Limiter

	mu        sync.Mutex
	unwatched map[*nice.Limiter]int // the open connections whose reads the limiter cannot watch
}

// startNice returns nil without --nice.
func (f *Flags) startNice() (*niceLimiters, error) {
	if !f.wantsNice {
		return nil, nil
	}
	if f.noShaping {
		return nil, errors.New("--nice and --no-shaping do not go together: without shaping, the kernel's buffers hide the rate from the link")
	}
	up, upErr := nice.New(throttle.Unlimited)
	down, downErr := nice.New(throttle.Unlimited)
	return &niceLimiters{up: up, down: down}, errors.Join(upErr, downErr, checkRoundTrips())
}

// checkRoundTrips fails if the system gives no round trip times, without which a job would not give way. It asks about
// a connection on loopback.
func checkRoundTrips() error {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("--nice: %w", err)
	}
	defer func() { _ = ln.Close() }()
	c, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		return fmt.Errorf("--nice: %w", err)
	}
	defer func() { _ = c.Close() }()
	probe, err := nice.New(throttle.Unlimited)
	if err == nil && errors.Is(probe.WatchWrites(c), errors.ErrUnsupported) {
		return errors.New("--nice does not work here, because this system gives no round trip times; leave it out")
	}
	return err
}

// WatchTarget tells --nice that the connection to a target crosses the link.
func (t Totals) WatchTarget(c net.Conn) {
	if t.nice != nil {
		t.nice.watch(c, t.nice.up, t.nice.down)
	}
}

// WatchClient tells --nice that the connection of a client crosses the link.
func (t Totals) WatchClient(c net.Conn) {
	if t.nice != nil {
		t.nice.watch(c, t.nice.down, t.nice.up)
	}
}

// watch holds reads at unwatchedRate for as long as c is open, if they cannot be watched. They would otherwise have no
// limit. Any other error means that c has ended already.
func (n *niceLimiters) watch(c net.Conn, writes, reads *nice.Limiter) {
	_ = writes.WatchWrites(c)
	err := reads.WatchReads(c)
	if !errors.Is(err, errors.ErrUnsupported) {
		return
	}
	if n.countUnwatched(reads, 1) == 1 {
		console.Warn(fmt.Errorf("--nice keeps all traffic in the direction from %v at %v while that connection is open; use -L instead to go faster: %w",
			c.RemoteAddr(), unwatchedRate, err))
	}
	go func() {
		for !isClosed(c) {
			time.Sleep(closePoll)
		}
		n.countUnwatched(reads, -1)
	}()
}

// countUnwatched changes the count of lim, sets its ceiling to suit, and returns the new count.
func (n *niceLimiters) countUnwatched(lim *nice.Limiter, change int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.unwatched == nil {
		n.unwatched = map[*nice.Limiter]int{}
	}
	ceiling := throttle.Unlimited
	if n.unwatched[lim] += change; n.unwatched[lim] > 0 {
		ceiling = unwatchedRate
	}
	_ = lim.SetRate(ceiling) // it refuses only a rate that is not positive
	return n.unwatched[lim]
}

// isClosed reports false if it cannot tell.
func isClosed(c net.Conn) bool {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (n *niceLimiters) describe() string {
	rounded := func(rate throttle.Rate) string {
		if rate == throttle.Unlimited {
			return "off"
		}
		return describeSize(int64(rate)) + "/s"
	}
	return fmt.Sprintf("nice up: %s; nice down: %s", rounded(n.up.Rate()), rounded(n.down.Rate()))
}
