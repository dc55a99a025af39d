package limit

import (
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/nice"
)

// niceLimiters give way to other traffic, as --nice asks. They stand in a chain before the totals, which are thus their
// ceilings, however those are set or shared.
type niceLimiters struct {
	up, down *nice.Limiter
	warnOnce sync.Once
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
	return &niceLimiters{up: up, down: down}, errors.Join(upErr, downErr)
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

func (n *niceLimiters) watch(c net.Conn, writes, reads *nice.Limiter) {
	if err := errors.Join(writes.WatchWrites(c), reads.WatchReads(c)); errors.Is(err, errors.ErrUnsupported) {
		n.warnOnce.Do(func() {
			console.Warn(errors.New("--nice has no effect, because this system gives no round trip times; only the other limits apply"))
		})
	}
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
