package cluster

import (
	"math"
	"time"
)

const (
	// tick is the shortest time between two calls of a node.
	tick = 25 * time.Millisecond
	// minReplyGap is the shortest time from a reply to the next call. Callers that the reply has served need it to come
	// back, or the node would report that nobody is waiting.
	minReplyGap = 2 * time.Millisecond
	// minLease is how long the lease of a node near to Redis lasts. It is BURST in bucket.lua.
	minLease = 100 * time.Millisecond
	// maxQuietInterval is the longest time between the calls of a light node. It still hears of a pause within a second.
	maxQuietInterval = 400 * time.Millisecond
	// retryInterval is the time between calls during a pause, and while Redis fails.
	retryInterval = 250 * time.Millisecond
	// minIdleTime is how long a node stays after its last use.
	minIdleTime = 500 * time.Millisecond
	// firstContactTime is added to the default timeout until Redis has answered once. A first call takes up to five
	// round trips, and a node that gave up early would add its fallback rate to the total.
	firstContactTime = 2500 * time.Millisecond
	// recoveryTime is how long the other nodes may take to reconnect after an outage. Until then Redis does not count
	// them, and would offer their shares to the first node that is back.
	recoveryTime = 2 * time.Second
	// recallTime is how long after a call a node can tell a key that was lost from one that was reset and has expired.
	// It is less than KEY_LIFE in bucket.lua.
	recallTime = 50 * time.Second
	// farLatency is the most that one slow reply can raise the estimate of a short latency to.
	farLatency = 500 * time.Millisecond
	// latencyHalfLife is the half-life with which the estimate decays after a slow reply.
	latencyHalfLife = 2 * time.Second
)

// A timing is how often a node calls, and how long it expects to wait for a reply. All other times follow from it.
type timing struct{ interval, latency time.Duration }

// lease returns how long the bytes that a node asks for have to last. That is until the reply to its next call, and
// half as long again in case that is late.
func (t timing) lease() time.Duration {
	return max(minLease, (max(t.interval, t.latency)+t.latency)*3/2)
}

// ahead returns the part of the lease that needs a reservation.
func (t timing) ahead() time.Duration { return t.lease() - minLease }

// extraWait returns how long a node waits for a reply, on top of its timeout. Its lease lasts about that long.
func (t timing) extraWait() time.Duration { return 2*t.latency + (t.interval-tick)/2 }

// chunkScale makes the chunks of a client with many nodes up to four times as large. With the usual 10 ms, a thousand busy keys
// would wake their streams 100,000 times a second.
func (t timing) chunkScale() int64 { return min(4, 1+int64(t.interval/(200*time.Millisecond))) }

func (t timing) idleTime() time.Duration { return max(minIdleTime, t.lease()) }

// A latencyPeak is the longest recent time to a reply. It rises at once, because a lease that is too short stalls the
// node, and one that is too long costs little.
type latencyPeak struct{ value, at time.Duration }

func (p *latencyPeak) add(sample, now time.Duration) {
	decayed := float64(p.value) * math.Exp2(-float64(now-p.at)/float64(latencyHalfLife))
	p.value, p.at = max(clampLatency(sample, p.value), time.Duration(decayed)), now
}

// clampLatency limits a sample to farLatency or twice the estimate before it, whichever is more. A longer one may come
// from an outage or from the set-up of a connection, and would make leases needlessly long.
func clampLatency(sample, before time.Duration) time.Duration {
	return min(sample, max(farLatency, 2*before))
}
