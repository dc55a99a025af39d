package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/amount"
)

// uncounted is the largest number of bytes that Lua counts exactly. A rate of that or more is treated as unlimited.
const uncounted = 1 << 53

// off is the configured rate of a node that asks for no limit. One with throttle.Unlimited asks for nothing.
const off throttle.Rate = 1 << 62

// public returns a rate as users write it.
func public(rate throttle.Rate) throttle.Rate {
	if rate == off {
		return throttle.Unlimited
	}
	return rate
}

// A state is one of those in the package comment.
type state int

const (
	joining state = iota
	online
	offline
	refused
)

// A node builds the requests to Redis and applies the replies. It has no lock and reads no clock.
type node struct {
	lease
	settings
	configured throttle.Rate
	offers     bool          // SetConfiguredRate has been called, so Redis is to know the rate also while the node is idle
	offered    throttle.Rate // the last one that Redis has had in that way

	state    state
	err      error         // why it is offline or refused
	answered bool          // Redis has answered a request at least once
	informed bool          // it has answered any call
	heard    time.Duration // when it last did
	reply    reply         // the latest; its rate is zero while unknown
	lost     bool          // that reply showed that Redis had lost a stored rate or pause, and this is yet to be reported
	latency  latencyPeak

	safePart        float64       // the part of the rate that it uses while offline
	recoveringUntil time.Duration // after an outage, it keeps to safePart until this time

	last  lastCall
	usage usage
}

// A lastCall is what a node remembers of its latest call.
type lastCall struct {
	serial      int64
	at, replied time.Duration
	busy        timing        // the timing that a busy node had then
	recovering  bool          // the node was recovering when it made the call
	next        time.Duration // how long after it the next is planned
}

// waiting reports whether a caller is waiting, or the node has a debt for which the next caller would wait.
func (n *node) waiting(waiters int) bool {
	return waiters > 0 || n.balance.Floor() < 0 && !n.paused && !n.failed
}

// untilIdle returns how long the node stays if nobody uses it.
func (n *node) untilIdle(waiters int) time.Duration {
	if n.waiting(waiters) {
		n.lastUse = n.now
	}
	return n.lastUse + n.last.busy.idleTime() - n.now
}

// untilDue returns how long to wait before the next call.
func (n *node) untilDue() time.Duration {
	interval := n.last.next
	switch {
	case n.state == joining:
		return 0
	case n.state != online || n.paused:
		interval = max(retryInterval, n.last.busy.interval)
	case n.ranOut && !n.usage.backlogged: // its lease was sized for less
		interval = tick
	}
	return max(n.last.at+interval, n.last.replied+minReplyGap) - n.now
}

// request returns the next call. busy is the timing that the client has for a busy node.
func (n *node) request(waiters int, busy timing) request {
	busy.latency = max(busy.latency, n.latency.value)
	n.usage.record(n.used, max(n.now-n.last.at, tick), n.waiting(waiters))
	planned := busy
	if n.usage.light(n.share()) {
		planned.interval = max(busy.interval, min(4*n.last.next, maxQuietInterval))
	}
	r := request{serial: n.last.serial + 1, configured: n.configured, demand: n.usage.demand(), ahead: planned.ahead()}
	r.known = n.recall()
	if r.demand == unlimitedDemand && n.recovering() {
		r.demand = n.share()
	}
	if r.demand == unlimitedDemand && r.ahead > 0 {
		r.using = n.reply.pace
	}

	target := n.usage.lease(n.share(), planned)
	r.want = target - n.inHand()
	switch {
	case r.want < 0:
		n.drop(-r.want)
	case n.usage.waiting && !n.recovering():
		r.want = uncounted // its share may have grown, and the script knows by how much
	}
	r.held = n.inHand()
	n.used, n.scale = 0, busy.chunkScale()
	n.last = lastCall{serial: r.serial, at: n.now, busy: busy, recovering: n.recovering(), next: planned.interval}
	return r
}

// recall returns the settings that Redis is to restore if it has lost them.
func (n *node) recall() string {
	if n.now-n.heard > recallTime { // they may have been removed since, and the key may have expired
		n.reply.epoch, n.reply.known = "", ""
	}
	return n.reply.known
}

// learn takes the settings from the reply to a call that is not a request. The epoch stays, so that the next request
// reports a loss.
func (n *node) learn(r reply) {
	n.reply.rate, n.reply.overridden, n.reply.paused, n.reply.known = r.rate, r.overridden, r.paused, r.known
	n.reply.epoch = cmp.Or(n.reply.epoch, r.epoch)
	if !n.answered {
		n.safePart = 1 / float64(r.nodes+1)
	}
	n.informed, n.heard = true, n.now
}

// leave drops the lease, and returns the call that gives it back. That is worth sending only if ok, while the node is online.
func (n *node) leave() (r request, ok bool) {
	n.last.serial++
	r = request{leave: true, serial: n.last.serial, configured: n.configured, want: -n.inHand(), known: n.recall()}
	ok = n.state == online
	if n.state != offline { // an offline node stays so, or its next caller would wait for the timeout again
		n.state, n.err = joining, nil
	}
	n.renewing, n.usage, n.last.next = false, usage{}, 0
	n.drop(n.inHand())
	return r, ok
}

// timeLimit returns how long the node waits for the reply to its last call.
func (n *node) timeLimit() time.Duration {
	limit := cmp.Or(n.timeout, defaultTimeout)
	if n.timeout == 0 && !n.answered {
		limit += firstContactTime
	}
	return time.Duration(amount.Sum(int64(limit), int64(n.last.busy.extraWait())))
}

// applyTimeout takes the node offline, because the reply to its last call is overdue.
func (n *node) applyTimeout() {
	if n.err == nil {
		n.state, n.err = offline, fmt.Errorf("cluster: %w in %v", errNoAnswer, n.timeLimit().Round(10*time.Millisecond))
	}
}

// applyReply updates the node with the outcome of the last call.
func (n *node) applyReply(r reply, err error) {
	n.last.replied, n.ranOut = n.now, false
	if errors.Is(err, errOutOfMemory) {
		n.reply.rate, n.reply.overridden, n.reply.paused = r.rate, r.overridden, r.paused
	}
	if err != nil {
		n.state, n.err = offline, err
		if isRefusal(err) {
			n.state = refused
		}
		return
	}
	n.latency.add(n.now-n.last.at, n.now)
	if n.answered && n.err != nil {
		n.recoveringUntil = n.now + recoveryTime
	}
	switch {
	case n.recovering() || n.last.recovering:
		r.pace = min(r.pace, n.safePart)
	case n.usage.backlogged:
		n.safePart = max(r.pace, r.part/50) // a node that has no share yet must not stop altogether in an outage
	default:
		n.safePart = min(r.pace, 1/float64(r.nodes)) // a light node is offered more only because it is not expected to use it
	}
	n.lost = n.reply.epoch != "" && n.reply.epoch != r.epoch && (n.reply.overridden || n.reply.paused)
	n.state, n.err, n.reply = online, nil, r
	n.answered, n.informed, n.heard = true, true, n.now
	n.syncLease()
	if n.metered {
		n.stock = n.stock.Add(amount.Of(r.grant))
	}
}

// recovering reports whether the node keeps to its safe part, because it has lost Redis or has only just found it again.
func (n *node) recovering() bool { return n.now < n.recoveringUntil || n.answered && n.err != nil }

// syncLease copies the node's state into its lease, and returns the pace for that.
func (n *node) syncLease() throttle.Rate {
	s := n.status()
	n.paused, n.failed = s.Paused, n.state == refused
	n.setMetered(n.state == joining || n.state == online && s.Rate < uncounted)
	return min(s.Share, throttle.Unlimited-1) // at Unlimited the queue would not consult the lease
}

// rate returns the rate of all nodes together.
func (n *node) rate() throttle.Rate {
	if n.reply.overridden {
		return n.reply.rate
	}
	return public(min(cmp.Or(n.reply.rate, n.configured), n.configured)) // the lowest applies, so this is certain even offline
}

// share returns the rate that the node is due when it is busy.
func (n *node) share() int64 {
	part := cmp.Or(n.reply.part, 1)
	if n.recovering() {
		part = min(part, n.safePart)
	}
	return int64(min(float64(n.rate())*part, uncounted))
}

func (n *node) status() Status {
	s := Status{Rate: n.rate(), Paused: n.reply.paused, Offline: n.state == offline, Err: n.err}
	s.Overridden, s.Lost = n.reply.overridden, n.lost
	switch {
	case !n.informed && s.Offline && s.Rate == throttle.Unlimited:
		s.Share = cmp.Or(n.fallback, throttle.MB)
	case !n.informed && s.Offline:
		s.Share = min(s.Rate, cmp.Or(n.fallback, max(1, s.Rate/10)))
	case !n.answered && !s.Offline || s.Rate >= uncounted:
		s.Share = s.Rate
	case s.Offline:
		s.Share = throttle.Rate(max(1, float64(s.Rate)*n.safePart))
	default:
		// A pace is a whole number. Rounding it up in some calls and down in others keeps small shares equal.
		_, dither := math.Modf(float64(n.last.serial) * math.Phi)
		s.Share = throttle.Rate(max(1, float64(s.Rate)*n.reply.pace+dither))
	}
	return s
}
