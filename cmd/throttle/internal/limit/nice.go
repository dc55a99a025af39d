package limit

import (
	"errors"
	"fmt"
	"net"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/nice"
)

// niceLimiters give way to other traffic, as --nice asks. They stand in a chain before the totals, which are thus their
// ceilings, however those are set or shared.
type niceLimiters struct {
	up, down *nice.Limiter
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
		watch(c, t.nice.up, t.nice.down)
	}
}

// WatchClient tells --nice that the connection of a client crosses the link.
func (t Totals) WatchClient(c net.Conn) {
	if t.nice != nil {
		watch(c, t.nice.down, t.nice.up)
	}
}

// watch can fail only for a connection that has ended already.
func watch(c net.Conn, writes, reads *nice.Limiter) {
	_, _ = writes.WatchWrites(c), reads.WatchReads(c)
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
