package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// A State is what a limiter knows of itself at one moment. Rates are in bytes a second.
type State struct {
	// Rate is the lowest rate that is known for certain, or Unlimited.
	Rate int64
	// CallerRate is what one busy caller can expect, beside the others that are busy now.
	CallerRate int64
	// Chunk is the usual size of a grant.
	Chunk int64
	// Most is the largest grant that a caller can wait for in one turn: a second of the rate, or what a quota has left.
	Most int64
	// SaveTime is how long a call with a long latency may take before the limiter is full. It is zero if unknown.
	SaveTime time.Duration

	// Waits changes whenever a wait for the limit begins or ends.
	Waits int64
	// Busy is the time so far in which anybody was waiting, summed over the links of a chain.
	Busy time.Duration
	// Paused is set during a pause. Blocked is set whenever a Take of nothing might wait, and so also then.
	Paused, Blocked bool
	// Opaque is set if a part of the limiter does not report its waits and pauses, and perhaps not its rate.
	Opaque bool
}

// And returns the state of two limiters in a chain.
func (s State) And(t State) State {
	return State{
		Rate: min(s.Rate, t.Rate), CallerRate: min(s.CallerRate, t.CallerRate), Chunk: min(s.Chunk, t.Chunk),
		Most: min(s.Most, t.Most), SaveTime: min(s.SaveTime, t.SaveTime), Waits: s.Waits + t.Waits, Busy: s.Busy + t.Busy,
		Paused: s.Paused || t.Paused, Blocked: s.Blocked || t.Blocked, Opaque: s.Opaque || t.Opaque,
	}
}

// Guessed returns Rate, or less where the chunk of an opaque limiter suggests so. The contract puts a chunk at about
// 10 ms of the rate.
func (s State) Guessed() int64 {
	if s.Opaque {
		return min(s.Rate, callsize.RateOf(s.Chunk))
	}
	return s.Rate
}

// shortestWait is the least time in a limiter from outside that counts as a wait. Less may be spent on its lock.
const shortestWait = 500 * time.Microsecond

// WaitedSince reports whether the limit made anybody wait between two states: before, read at start, and s.
func (s State) WaitedSince(before State, start time.Time) bool {
	return s.Waits != before.Waits || s.Opaque && time.Since(start) >= shortestWait
}
