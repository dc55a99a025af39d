// Package callsize is the policy for the size of reads and writes: the chunk that a limiter suggests, and how a stream
// grows its calls beyond that.
package callsize

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

// MaxChunk is the largest chunk, even without a limit, so that a long copy comes back to see a new rate.
const MaxChunk = 4 << 20

// Segment is the payload of a full TCP packet on Ethernet.
const Segment = 1448

const (
	chunkTime = 10 * time.Millisecond
	// round is how long it should take to serve every waiter once. Two rounds fit in 100 ms with room to spare, so a
	// caller that gives up and queues again that often keeps most of its share.
	round = 45 * time.Millisecond
	// A crowd shrinks a chunk no further than to crowdedChunk, or to maxTurns chunks a second. Beyond that, waking
	// the callers would take a good part of a core.
	crowdedChunk = 512
	maxTurns     = 80_000
	// frameTime is the default burst of a bucket.
	frameTime  = 50 * time.Millisecond
	frameRound = 200 * time.Millisecond
	// A limit below typingRate is usually there to be watched, as when text is typed out, so evenness comes first.
	typingRate = 2500
)

// Chunk returns the size of one read or write at a rate, when it has the limiter to itself.
func Chunk(rate, burst int64) int64 {
	return max(1, min(amount.Over(rate, chunkTime).Floor(), burst, MaxChunk))
}

// Frame returns the least size of a call to a stream that may add a header to each, such as one of a multiplexer. It
// fits in the burst, so that a bucket can grant it in one turn.
func Frame(rate, burst int64) int64 {
	if rate < typingRate {
		return 0
	}
	return min(crowdedChunk, amount.Over(rate, frameTime).Floor(), burst)
}

// CrowdedFrame shrinks a frame so that all of the waiters have a turn within frameRound.
func CrowdedFrame(frame, rate int64, waiters int) int64 {
	if waiters <= int(frameRound/frameTime) {
		return frame
	}
	return min(frame, amount.Over(rate, frameRound).Floor()/int64(waiters))
}

// RateOf returns the least rate that has a chunk of the given size.
func RateOf(chunk int64) int64 {
	if chunk <= 1 {
		return 1
	}
	return min(chunk, MaxChunk) * int64(time.Second/chunkTime)
}

// PartOf returns the least rate of one caller whose turns have the given size.
func PartOf(turn int64) int64 { return min(turn, MaxChunk)*int64(time.Second)/int64(round) + 1 }

// Crowded shrinks a chunk so that all of the waiters have a turn in about one round.
func Crowded(chunk, rate int64, waiters int) int64 {
	if waiters <= int(round/chunkTime) {
		return chunk
	}
	return shrink(chunk, rate, amount.Over(rate, round).Floor()/int64(waiters))
}

// Turn shrinks a chunk so that a caller which gets part of the rate has a turn in about one round.
func Turn(chunk, rate, part int64) int64 {
	return shrink(chunk, rate, amount.Over(part, round).Floor())
}

// Batch is Turn for a caller that divides its grants again. It has more turns, since its waits add to those of others.
func Batch(chunk, rate, part int64) int64 {
	return shrink(chunk, rate, amount.Over(part, chunkTime).Floor())
}

func shrink(chunk, rate, to int64) int64 { return min(chunk, max(crowdedChunk, rate/maxTurns, to)) }
