package fair

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
)

const (
	// realWait tells a wait for the parent's rate from one for a lock.
	realWait = 500 * time.Microsecond
	// A round in which the parent does not hold the group back lasts from minRound to maxRound.
	minRound = 20 * time.Millisecond
	maxRound = 200 * time.Millisecond
)

// A verdict says what a grant of the parent means for the round.
type verdict int

const (
	goesOn    verdict = iota
	contended         // the parent made the group wait, so the seated have had time to spend their parts
	calm              // the parent keeps up, so nothing needs setting aside
	quiet             // and has done for long
)

// A stopwatch judges when a round ends. One that runs ahead of the rate goes on, so that the whole of a saved burst or
// a period's budget is divided by weight.
type stopwatch struct {
	start   time.Time
	waited  time.Duration
	granted int64
}

// judge takes in a grant of n bytes, which was asked for at from and came at to.
func (w *stopwatch) judge(n, chunk int64, from, to time.Time) (v verdict) {
	wait, age := to.Sub(from), to.Sub(w.start)
	w.waited, w.granted = w.waited+wait, amount.Sum(w.granted, n)
	switch {
	// Virtual time has waits that are far shorter than any real sleep, with nothing between them.
	case wait >= realWait, w.waited >= realWait && w.waited >= age-age/10:
		v = contended
	case age > maxRound:
		v = quiet
	case age > minRound && w.granted < amount.Over(callsize.RateOf(chunk), age).Floor():
		v = calm
	default:
		return goesOn
	}
	*w = stopwatch{start: to, granted: n}
	return v
}
