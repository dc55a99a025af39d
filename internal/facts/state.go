package facts

import (
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// A State is what a limiter knows of itself at one moment. Rates are in bytes a second.
type State struct {
	// KnownRate is the lowest rate that is known for certain, or Unlimited.
	KnownRate int64
	// GuessedRate is KnownRate, or less where the chunk of a limiter from outside suggests so.
	GuessedRate int64
	// CallerRate is what one busy caller can expect of GuessedRate, beside the others that are busy now.
	CallerRate int64

	// Chunk is the most that should be granted in one turn.
	Chunk int64
	// Frame is the least size for a call that costs a header. It is zero for a chain or a share: those may grant
	// less in a turn, and streams that each collected a frame in parts would all send together.
	Frame int64
	// Batch is how much to ask for on behalf of several callers.
	Batch int64

	// SaveTime is how long a call with a fixed cost may take before the limiter is full. It is zero if unknown.
	SaveTime time.Duration

	// Waits changes whenever a wait for the limit begins or ends.
	Waits int64
	// Paused is set during a pause. Blocked is set whenever a Take of nothing might wait, and so also then.
	Paused, Blocked bool
	// Opaque is set if a link does not report its waits and pauses.
	Opaque bool
	// HoldsUncounted is set if a link agrees to every Hold, so that a held grant needs a time limit.
	HoldsUncounted bool
	// RunningOut is set if a link may have less than a segment left, so that a stream must not wait for a whole one.
	RunningOut bool
	// PerCaller is set if a link may limit each caller differently, by the values of its context.
	PerCaller bool
}

// StateAt returns the state of a limiter that has the given rate and chunk, and no callers.
func StateAt(rate, chunk int64) State {
	return State{
		KnownRate: rate, GuessedRate: rate, CallerRate: rate,
		Chunk: chunk, Batch: callsize.Chunk(rate, callsize.MaxChunk),
	}
}

// And returns the state of two limiters in a chain.
func (s State) And(t State) State {
	return State{
		KnownRate: min(s.KnownRate, t.KnownRate), GuessedRate: min(s.GuessedRate, t.GuessedRate),
		CallerRate: min(s.CallerRate, t.CallerRate),
		Chunk:      min(s.Chunk, t.Chunk), Batch: min(s.Batch, t.Batch),
		SaveTime: min(s.SaveTime, t.SaveTime),
		Waits:    s.Waits + t.Waits,
		Paused:   s.Paused || t.Paused, Blocked: s.Blocked || t.Blocked, Opaque: s.Opaque || t.Opaque,
		HoldsUncounted: s.HoldsUncounted || t.HoldsUncounted, RunningOut: s.RunningOut || t.RunningOut, PerCaller: s.PerCaller || t.PerCaller,
	}
}

// shortestWait is the least time in a limiter from outside that counts as a wait. Less may be spent on its lock.
const shortestWait = 500 * time.Microsecond

// WaitedSince reports whether the limit made anybody wait between two states: before, read at start, and s.
func (s State) WaitedSince(before State, start time.Time) bool {
	return s.Waits != before.Waits || s.Opaque && clock.Since(start) >= shortestWait
}
