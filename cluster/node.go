package cluster

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
)

const (
	// A node calls every tick while it is in use, and every slowTick while it is paused or Redis fails.
	tick     = 25 * time.Millisecond
	slowTick = 250 * time.Millisecond
	// holdTime is how much of its share a busy node keeps in hand.
	holdTime = 100 * time.Millisecond
	// idleTime is how long a node goes on calling after its last use.
	idleTime = 500 * time.Millisecond
	// regroupTime is how long the others may take to find a server that is back. Until then, a node that seems to be
	// alone is not.
	regroupTime = 2 * time.Second
	// unmetered is the rate from which Lua cannot count bytes, and nothing needs counting.
	unmetered = 1 << 53
)

// A node decides what to ask of Redis and what to make of the answers. It has no lock and reads no clock.
type node struct {
	lease
	configured, fallback throttle.Rate
	timeout              time.Duration

	last     answer  // its rate is zero while unknown
	safePart float64 // of the rate, to go on with while Redis is away; zero until it has answered
	err      error   // of the last call
	regroup  time.Duration
	stale    bool // it has been idle since the last answer

	serial        int64
	calling       bool
	asked, active time.Duration // when it last called, and was last used
	waited        bool          // somebody was waiting then
	hungry        bool          // and at the call before
	peak          float64       // the most bytes used in a tick, fading
}

// ask returns the next call, or false if the node has gone idle.
func (n *node) ask(waiters int) (q ask, ok bool) {
	waits := waiters > 0 || n.balance.Floor() < 0 && !n.paused && !n.failed
	if n.touched || waits {
		n.active = n.now
	}
	if n.now-n.active >= idleTime {
		n.rest()
		return q, false
	}
	// One wait may be the start of a small write. To count it as hunger would hold the others back for nothing.
	n.hungry, n.waited = waits && n.waited, waits
	q = ask{serial: n.serial, configured: n.configured, demand: -1}
	if !n.hungry {
		q.demand = int64(min(float64(n.used)/max(n.now-n.asked, tick).Seconds(), unmetered))
	}
	n.peak = max(float64(n.used), 0.9*n.peak)
	hold := max(2, amount.Over(min(n.pace, unmetered), holdTime).Floor())
	if !waits {
		hold = int64(min(float64(hold), math.Ceil(4*n.peak)))
	}
	q.want = hold
	if n.metered {
		q.want = amount.Sum(hold, -n.held())
		n.drop(-q.want)
	}
	n.serial, n.calling, n.asked, n.used, n.touched = n.serial+1, true, n.now, 0, false
	return q, true
}

// rest lets the lease expire. The next caller waits for a new one, unless Redis is known to be away.
func (n *node) rest() {
	if n.failed {
		n.failed, n.err = false, nil
	}
	n.awake, n.waited, n.stale, n.metered = false, false, true, n.err == nil
	n.drop(n.held())
}

// overdue gives up waiting for the call that is under way, if it is time to.
func (n *node) overdue() bool {
	late := n.calling && n.now-n.asked >= n.timeout
	if late && n.err == nil {
		n.fail(fmt.Errorf("cluster: no answer from Redis in %v", n.timeout))
	}
	return late
}

func (n *node) fail(err error) {
	n.failed = isRefusal(err)
	n.err = err
}

// hear takes in the outcome of a call. A late answer still brings the settings, but its bytes have expired.
func (n *node) hear(a answer, err error) {
	late := n.overdue()
	if n.calling = false; err != nil {
		n.fail(err)
		return
	}
	if n.err != nil && n.safePart != 0 {
		n.regroup = n.now + regroupTime
	}
	if n.now < n.regroup {
		a.part = min(a.part, n.safePart)
		n.safePart = a.part
	} else if n.safePart = a.part; !n.hungry {
		n.safePart = min(a.part, 1/float64(a.nodes)) // it was offered more only because it was not expected to use it
	}
	if n.last, n.failed = a, false; late {
		return
	}
	n.err, n.stale = nil, false
	if n.settle(); n.metered {
		n.stock = n.stock.Add(amount.Of(a.grant))
	}
}

// settle brings the lease into line with what the node knows, and returns its pace.
func (n *node) settle() throttle.Rate {
	s := n.status()
	n.paused = s.Paused
	if n.awake {
		n.setMetered(n.err == nil && (n.stale || n.last.rate == 0 || s.Rate < unmetered))
	}
	return min(s.Share, throttle.Unlimited-1) // at Unlimited the queue would not consult the lease
}

func (n *node) status() Status {
	s := Status{Rate: cmp.Or(n.last.rate, n.configured), Paused: n.last.paused, Offline: n.err != nil && !n.failed, Err: n.err}
	if !n.last.set {
		s.Rate = min(s.Rate, n.configured) // the lowest applies, so this much is certain even offline
	}
	switch {
	case n.safePart == 0 && s.Offline && s.Rate == throttle.Unlimited:
		s.Share = cmp.Or(n.fallback, throttle.MB)
	case n.safePart == 0 && s.Offline:
		s.Share = min(s.Rate, cmp.Or(n.fallback, max(1, s.Rate/10)))
	case n.safePart == 0 || s.Rate >= unmetered:
		s.Share = s.Rate
	case s.Offline:
		s.Share = throttle.Rate(max(1, float64(s.Rate)*n.safePart))
	default:
		// A pace is a whole number. Rounding it up in some ticks and down in others keeps small shares equal.
		_, dither := math.Modf(float64(n.serial) * math.Phi)
		s.Share = throttle.Rate(max(1, float64(s.Rate)*n.last.part+dither))
	}
	return s
}

// pause returns how long to wait before the next call.
func (n *node) pause() time.Duration {
	if n.err != nil || n.paused {
		return n.asked + slowTick - n.now
	}
	return n.asked + tick - n.now
}
