package shape

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/facts"
)

const (
	// firstWindow is four segments, the least with which TCP recovers from a loss without a timeout.
	firstWindow = 4 * 1460
	// defaultWindow is what a connection starts with on Linux.
	defaultWindow = 64 << 10
	// readDelay is added to the round trip, for the time between the arrival of bytes and their read.
	readDelay   = 5 * time.Millisecond
	minInterval = 20 * time.Millisecond
	// settleTime is how long a rate or a shortfall must last to count, once the limit binds.
	settleTime = 250 * time.Millisecond
	// startTime is added to that for a new connection. While the limiter's burst is spent nobody waits, and the queue
	// that the first windows make must not be taken for one that the window has to allow for.
	startTime = time.Second
	// shrinkPart is how many bytes must be read for the window to shrink by one. The kernel drops what it has promised
	// room for if the buffer shrinks faster than it is emptied, and its buffer is twice the window.
	shrinkPart = 4
	// rampFactor multiplies a window that binds. A sender in slow start doubles its own in each round trip, and hears of
	// ours one round trip late.
	rampFactor = 4
	// longPath is the round trip from which that is done. On a shorter path the window grows soon enough anyway, and
	// many connections that start together would fill the link's queue.
	longPath = 75 * time.Millisecond
	// surplusPace is the part of the rate that is let in while the buffer holds too much. The rest empties it.
	surplusPace = 0.9
	// refillPace is the multiple of the limit that is let in while the reader has bytes in store.
	refillPace = 1.1
)

// A receiver sizes the receive buffer to twice the connection's bandwidth-delay product. The sender can then run ahead
// of the reader by no more than that, and a connection that the window holds back doubles its rate in each round trip.
type receiver struct {
	socket
	maxWindow int // the most that SO_RCVBUF accepts, which is net.core.rmem_max

	window     int  // zero while the kernel tunes the buffer
	largest    int  // the most that the connection ever had
	widest     int  // the same, as measured: largest starts at what the kernel would have given
	handedBack bool // the buffer was handed back, and has not been taken again
	oversized  bool // the buffer is larger than SO_RCVBUF can make it, and window is only what it would have shrunk to

	rate     float64
	rtt      time.Duration
	belowFor time.Duration // since the limit last made anybody wait
}

// newReceiver returns nil if the kernel lacks SO_BUF_LOCK, without which autotuning could not be turned on again.
func newReceiver(s socket, maxWindow int) *receiver {
	if !setLock(s, locked(s)) {
		return nil
	}
	return &receiver{socket: s, maxWindow: maxWindow, largest: defaultWindow, belowFor: -startTime}
}

// shrinkFirstWindow makes the first window of a socket small, before it connects or listens. A buffer that stayed
// locked would also choose a small window scale, and that cannot be changed later.
func shrinkFirstWindow(s socket) {
	if locked(s) {
		return // the user has set the buffer
	}
	canUnlock := setLock(s, false)
	if canUnlock && s.set(receiveBuffer, firstWindow) {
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

// windowBinds reports whether the window is about to hold back a far sender that the limit does not: half of it has
// arrived within a round trip.
func (r *receiver) windowBinds(recent traffic) bool {
	inRoundTrip := float64(recent.bytes) * min(1, float64(r.rtt)/float64(recent.elapsed+1))
	return r.rtt >= longPath && !recent.atLimit && r.window > 0 && inRoundTrip > float64(r.window)/2
}

func (r *receiver) adjust(limit int64, recent traffic) bool {
	info, ok := r.info()
	if limit == facts.Unlimited || !ok {
		r.release()
		return false
	}
	binds := r.windowBinds(recent)
	if binds {
		recent.elapsed = max(recent.elapsed, r.rtt) // the rest of the round trip will bring nothing
	}
	r.measure(limit, recent, info)
	present := r.window
	if present == 0 {
		buffer, _ := r.get(receiveBuffer)
		present = buffer / 2
	}
	r.largest = max(r.largest, present)
	r.widest = max(r.widest, present)
	least, wanted := r.leastWindow(info), r.windowFor(r.rate)
	whole := max(least, r.windowFor(float64(limit))) // unlike wanted, it does not dip between two bursts
	if binds && !info.queueing() {
		wanted = max(wanted, min(whole, rampFactor*present))
	}
	window := max(wanted, least, present-int(min(recent.bytes/shrinkPart, int64(present))))
	clamp, unread := 2*window, r.unread()
	switch {
	case unread > 2*whole:
		// The buffer holds bytes from a higher limit. It must not be filled to the last byte: small packets need more room
		// than the kernel expects, so it would drop them, and the sender would back off for many seconds.
		window, clamp = max(window, min(present, unread)), max(least, int(surplusPace*r.rate*r.rtt.Seconds()))
	case unread > 0 && recent.atLimit:
		// On a long path the buffer holds most of a second, and filling it at once would put twice the limit on the wire.
		clamp = min(clamp, max(least, int(refillPace*float64(whole)/2)))
	}
	oversized := present > r.maxWindow || r.oversized && unread > r.maxWindow
	switch {
	case max(wanted, least) > r.maxWindow || oversized && whole > r.maxWindow:
		r.handBack(wanted)
		r.set(windowClamp, min(clamp, 2*whole)) // the sender still fills the buffer, but no faster than the clamp allows
		return false
	case oversized:
		// SO_RCVBUF could only cut this buffer in one step, and the kernel would drop what it has promised room for. So
		// the clamp alone holds the sender back, until old promises are used up and the unread bytes fit.
		setLock(r, true)
		window, clamp = max(window, r.maxWindow), min(clamp, whole)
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
	return max(firstWindow, info.receiveSegment, min(info.allowedSegment, r.widest))
}

// windowFor returns twice the bandwidth-delay product of a rate.
func (r *receiver) windowFor(rate float64) int {
	return int(min(2*rate*(r.rtt+readDelay).Seconds(), math.MaxInt32/4))
}

// measure updates the rate and the round trip. While the limit binds, both are slow to rise: a burst would otherwise
// raise the window, and so the next burst, until the link's queue is full. Below the limit, both rise at once.
func (r *receiver) measure(limit int64, recent traffic, info tcpInfo) {
	r.belowFor += recent.elapsed
	weight := 1.0
	if recent.atLimit {
		r.belowFor = 0
		weight = min(1, float64(recent.elapsed)/float64(settleTime))
	}
	r.rate = min(r.rate+(recent.rate(limit)-r.rate)*weight, float64(limit))
	if r.belowFor >= settleTime && r.unread() == 0 {
		r.rtt = info.receiveRTT // the reader is short of data, so allow for the queues on the path
	}
	r.rtt = max(info.minRTT, min(r.rtt, info.receiveRTT))
}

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
	if setByUser || r.handedBack && window <= r.largest {
		return
	}
	r.largest = max(r.largest, window)
	r.window, r.handedBack, r.oversized = 0, true, false
	setLock(r, false)
	// The kernel enlarges an unlocked buffer to hold the low-water mark, also beyond net.core.rmem_max.
	if mark, ok := r.get(receiveLowWater); ok && r.set(receiveLowWater, r.largest) {
		r.set(receiveLowWater, mark)
	}
}
