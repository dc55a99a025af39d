package sys

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/facts"
)

const (
	// LeastWindow is four segments, the least with which TCP recovers from a loss without a timeout.
	LeastWindow = 4 * 1460
	// defaultWindow is what a connection starts with on Linux.
	defaultWindow = 64 << 10
	// readDelay is added to the round trip, for the time between the arrival of bytes and their read.
	readDelay   = 5 * time.Millisecond
	minInterval = 20 * time.Millisecond
	// settleTime is how long a queue must last to count in full, and a rate too while the limiter makes callers wait.
	settleTime = 250 * time.Millisecond
	// startTime is how long the round trip of a new connection does not rise. It first uses what the limiter has saved,
	// so nobody waits, and its round trips then include the queue that its own first windows make.
	startTime = time.Second
	// shrinkPart is how many bytes must be read for the window to shrink by one. The kernel drops what it has promised
	// room for if the buffer shrinks faster than it is emptied. Its buffer is twice the window, and most of what is read is
	// replaced by new bytes.
	shrinkPart = 12
	// rampFactor multiplies a window that holds the sender back. A sender in slow start doubles its own in each
	// round trip, and hears of ours one round trip late.
	rampFactor = 4
	// longPath is the round trip from which that is done. On a shorter path the window grows soon enough anyway, and
	// many connections that start together would fill the link's queue.
	longPath = 75 * time.Millisecond
	// surplusPace is the part of the rate that is let in while the buffer holds too much. The rest empties it.
	surplusPace = 0.9
	// refillPace multiplies the rate at which the buffer is refilled while the limiter makes callers wait.
	refillPace = 1.1
	// lackPart adds a part of what the buffer lacks to one round trip of the limit. With jitter the mean round trip is longer
	// than the least, and the reader would keep running dry.
	lackPart = 4
)

// A receiver sizes the receive buffer to twice the connection's bandwidth-delay product. The sender can then run ahead
// of the reader by no more than that, and a connection that the window holds back doubles its rate in each round trip.
//
// The buffer is in one of three states: tuned by the kernel, set by us, or oversized, which is locked at a size above
// maxWindow until it has drained. In each, a clamp on the advertised window sets how fast the buffer fills.
type receiver struct {
	socket
	maxWindow int // the most that SO_RCVBUF accepts, which is net.core.rmem_max
	// reserve returns a window that the sender gets however little it sends.
	reserve func(limit int64) int

	window     int  // zero while the kernel tunes the buffer
	restoreTo  int  // where the kernel's tuning goes on: the largest window so far, and at least its default
	maxOffered int  // the largest window that the peer was offered, which bounds its segments
	handedBack bool // the buffer was handed back, and has not been taken again
	oversized  bool // the buffer is larger than SO_RCVBUF can make it, and window is only what it would have shrunk to

	rate     float64
	rtt      time.Duration
	belowFor time.Duration // since the limit was last reached
}

// newReceiver returns nil if the kernel lacks SO_BUF_LOCK, without which autotuning could not be turned on again.
func newReceiver(s socket, maxWindow int) *receiver {
	if !setLock(s, locked(s)) {
		return nil
	}
	return &receiver{socket: s, maxWindow: maxWindow, reserve: func(int64) int { return 0 }, restoreTo: defaultWindow, belowFor: -startTime}
}

// setFirstWindow sets the first window of a socket, before it connects or listens. A buffer that stayed
// locked would also choose a small window scale, and that cannot be changed later.
func setFirstWindow(s socket, window int) {
	if locked(s) {
		return // the user has set the buffer
	}
	canUnlock := setLock(s, false)
	if canUnlock && s.set(receiveBuffer, window) {
		setLock(s, false)
	}
}

func locked(s socket) bool {
	locks, _ := s.get(bufferLock)
	return locks&receiveLock != 0
}

func setLock(s socket, lock bool) bool {
	locks, ok := s.get(bufferLock)
	locks &^= receiveLock
	if lock {
		locks |= receiveLock
	}
	return ok && s.set(bufferLock, locks)
}

// interval is at least a round trip, since a window arrives in one burst.
func (r *receiver) interval() time.Duration { return max(minInterval, r.rtt) }

// windowLimitsSender reports whether the window is about to hold back a far sender that the limit does not: half of it
// has arrived within a round trip.
func (r *receiver) windowLimitsSender(recent traffic) bool {
	inRoundTrip := float64(recent.bytes) * min(1, float64(r.rtt)/float64(recent.elapsed+1))
	return r.rtt >= longPath && !recent.atLimit && r.window > 0 && inRoundTrip > float64(r.window)/2
}

// sizes are the windows from which one adjustment chooses.
type sizes struct {
	present int // what the buffer allows now
	least   int // holds one segment of the peer
	reserve int // what the sender gets however little it sends
	wanted  int // suits the measured rate, and holds the reserve
	atLimit int // suits the whole limit; unlike wanted, it does not dip between two bursts
	unread  int // the bytes in the buffer
}

// holdsSurplus reports whether the buffer holds bytes from a higher limit.
func (z sizes) holdsSurplus() bool { return z.unread > 2*z.atLimit }

func (r *receiver) adjust(limit int64, recent traffic) bool {
	info, ok := r.info()
	// Without a round trip that shows a queue, the window would stay at the size for an empty one, and starve the reader.
	if limit == facts.Unlimited || !ok || info.untimed {
		r.release()
		return false
	}
	limitsSender := r.windowLimitsSender(recent)
	if limitsSender {
		recent.elapsed = max(recent.elapsed, r.rtt) // the rest of the round trip will bring nothing
	}
	r.measure(limit, recent, info)
	z := r.sizes(limit, info)
	if limitsSender && !info.queueing() {
		z.wanted = max(z.wanted, min(z.atLimit, rampFactor*z.present))
	}
	window, clamp := r.choose(z, recent)
	return r.apply(z, window, clamp)
}

func (r *receiver) sizes(limit int64, info tcpInfo) sizes {
	present := r.window
	if present == 0 {
		buffer, _ := r.get(receiveBuffer)
		present = buffer / 2
	}
	r.restoreTo, r.maxOffered = max(r.restoreTo, present), max(r.maxOffered, present)
	least, reserve := r.leastWindow(info), r.reserve(limit)
	return sizes{
		present: present, least: least, reserve: reserve, unread: r.unread(),
		wanted: max(r.windowFor(r.rate), reserve), atLimit: max(least, r.windowFor(float64(limit))),
	}
}

// choose returns the window and the clamp to set, if the kernel allowed any.
func (r *receiver) choose(z sizes, recent traffic) (window, clamp int) {
	window = max(z.wanted, z.least, z.present-int(min(recent.bytes/shrinkPart, int64(z.present))))
	switch {
	case z.holdsSurplus():
		// The buffer must not be filled to the last byte: small packets need more room than the kernel expects, so it
		// would drop them, and the sender would back off for many seconds.
		return max(window, min(z.present, z.unread)), max(z.least, int(surplusPace*r.rate*r.rtt.Seconds()))
	case recent.atLimit:
		// On a long path the buffer holds most of a second, and filling it at once would put twice the limit on the wire.
		// So would many connections that each filled theirs at the whole limit, so each may only double its own rate.
		product := min(z.atLimit/2, z.wanted)
		refill := int(refillPace*float64(product)) + max(0, product-z.unread)/lackPart
		return window, min(2*window, max(z.least, z.reserve, refill))
	}
	// The buffer holds more than its window, and a sender that was offered all of it would overflow a queue on the path.
	return window, min(2*window, max(z.atLimit, z.wanted))
}

// apply puts the buffer into the state that the window needs. It reports whether the kernel now keeps the limit.
func (r *receiver) apply(z sizes, window, clamp int) bool {
	oversized := z.present > r.maxWindow || r.oversized && z.unread > r.maxWindow
	needsMoreThanCanBeSet := max(z.wanted, z.least) > r.maxWindow || oversized && z.atLimit > r.maxWindow
	switch {
	case needsMoreThanCanBeSet:
		r.handBack(z.wanted)
		r.set(windowClamp, min(clamp, 2*max(z.atLimit, z.wanted))) // the sender still fills the buffer, but no faster than this allows
		return false
	case oversized:
		// SO_RCVBUF could only cut this buffer in one step, and the kernel would drop what it has promised room for. So
		// the clamp alone holds the sender back, until it has filled the window that was advertised and the unread
		// bytes fit.
		setLock(r, true)
		window, clamp = max(window, r.maxWindow), min(clamp, z.atLimit)
	case !r.set(receiveBuffer, window):
		return false
	}
	r.set(windowClamp, clamp) // the kernel changes the clamp by itself, and does not raise it with the buffer
	r.window, r.handedBack, r.oversized = window, false, oversized
	return !oversized
}

// leastWindow returns a window that holds any segment of the peer. With less, the peer sends only when a timer of 200 ms
// rings. The segments that arrive do not show their full size, since a small window cuts them. But a sender keeps them
// within half of the largest window that it was ever offered.
func (r *receiver) leastWindow(info tcpInfo) int {
	return max(LeastWindow, info.receiveSegment, min(info.allowedSegment, r.maxOffered))
}

// windowFor returns twice the bandwidth-delay product of a rate.
func (r *receiver) windowFor(rate float64) int {
	return int(min(2*rate*(r.rtt+readDelay).Seconds(), math.MaxInt32/4))
}

// measure updates the rate and the round trip. While callers wait, the rate is slow to rise and the round trip does not: a
// burst would otherwise raise the window, and so the next burst, until the link's queue is full.
func (r *receiver) measure(limit int64, recent traffic, info tcpInfo) {
	r.belowFor += recent.elapsed
	weight := 1.0
	if recent.atLimit {
		r.belowFor = 0
		weight = settled(recent.elapsed)
	}
	r.rate = min(r.rate+(recent.rate(limit)-r.rate)*weight, float64(limit))
	if r.belowFor > 0 && r.unread() == 0 {
		// The reader is short of data, so allow for the queues on the path. A buffer that grew for each short queue would have
		// to shrink again, and the kernel then drops packets.
		r.rtt += time.Duration(float64(info.receiveRTT-r.rtt) * settled(r.belowFor))
	}
	r.rtt = max(info.minRTT, min(r.rtt, info.receiveRTT))
}

// settled returns how much a measurement counts that has lasted for d.
func settled(d time.Duration) float64 { return min(1, float64(d)/float64(settleTime)) }

// release leaves the buffer and the clamp to the kernel, unless the user has set the buffer.
func (r *receiver) release() {
	r.handBack(0)
	if buffer, ok := r.get(receiveBuffer); ok && r.handedBack {
		r.set(windowClamp, buffer)
	}
}

// handBack lets the kernel tune the buffer again, starting from at least window. Autotuning grows a buffer only when a
// connection is faster than it ever was, so it has to start from the largest.
func (r *receiver) handBack(window int) {
	setByUser := r.window == 0 && !r.handedBack && locked(r)
	if setByUser || r.handedBack && window <= r.restoreTo {
		return
	}
	r.restoreTo = max(r.restoreTo, window)
	r.window, r.handedBack, r.oversized = 0, true, false
	setLock(r, false)
	// The kernel enlarges an unlocked buffer to hold the low-water mark, also beyond net.core.rmem_max.
	if mark, ok := r.get(receiveLowWater); ok && r.set(receiveLowWater, r.restoreTo) {
		r.set(receiveLowWater, mark)
	}
}
