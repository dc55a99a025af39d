// Package callsize is the policy for the size of reads and writes: the chunk that a limiter suggests, and how a stream
// grows its calls beyond that.
package callsize

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

// MaxChunk is the largest chunk, even without a limit, so that a long copy comes back to see a new rate.
const MaxChunk = 4 << 20

const (
	// Segment is the payload of a full TCP packet on Ethernet, and the least call on TCP.
	Segment = 1448
	// Least is the least call to any other stream that is not a file. A header of TLS adds under 6% to it.
	Least = 512
	// Saved is the least chunk while a limiter has that much saved up, since nobody then waits for it.
	Saved = 1024
	// Credit is how much a stream, or a share, may send ahead of busy ones. It covers TLS with a chain of certificates.
	Credit = 8 << 10
	// CreditTime is the wait after which a stream has lost its credit. When 1,000 streams open together they all have
	// some, and would take half a minute to spend it. One that opens later should not wait for that.
	CreditTime = time.Second
)

const (
	chunkTime = 10 * time.Millisecond
	// round is how long it should take to serve every waiter once. Two rounds fit in 100 ms with room to spare, so a
	// caller that gives up and queues again that often keeps most of its share.
	round = 45 * time.Millisecond
	// A crowd shrinks a chunk no further than to Least, or to maxTurns chunks a second. Beyond that, waking the callers
	// would take a good part of a core.
	maxTurns = 80_000
)

// Chunk returns the size of one read or write at a rate, when it has the limiter to itself.
func Chunk(rate, burst int64) int64 {
	return max(1, min(amount.Over(rate, chunkTime).Floor(), burst, MaxChunk))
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
	if part >= rate {
		return chunk
	}
	return shrink(chunk, rate, amount.Over(part, round).Floor())
}

// Batch is Turn for a caller that divides its grants again. It has more turns, since its waits add to those of others.
func Batch(chunk, rate, part int64) int64 {
	return shrink(chunk, rate, amount.Over(part, chunkTime).Floor())
}

func shrink(chunk, rate, to int64) int64 { return min(chunk, max(Least, rate/maxTurns, to)) }
