package limit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/facts"
)

// A reportedPause is a pause whose start has been printed, and whose end has not.
type reportedPause struct {
	sync.Mutex
	since time.Time // zero if there is none
}

// WarnOfPauses calls CheckPause for as long as the program runs. It returns only if Quiet is set.
func (f *Flags) WarnOfPauses(limiters ...Limiter) {
	if f.Quiet {
		return
	}
	for range time.Tick(pollEvery) {
		f.CheckPause(limiters...)
	}
}

// CheckPause prints one line when a pause holds anything up, so that a job which shows no limits does not hang silently,
// and one when that pause has ended.
func (f *Flags) CheckPause(limiters ...Limiter) {
	p := &f.pause
	p.Lock()
	defer p.Unlock()
	if p.since.IsZero() {
		if i := slices.IndexFunc(limiters, pauseHoldsUp); i >= 0 {
			console.Say("throttle: " + f.whyPaused(limiters[i]))
			p.since = time.Now()
		}
	} else if !slices.ContainsFunc(limiters, IsPaused) {
		console.Say(fmt.Sprintf("throttle: resumed after %v; %s", time.Since(p.since).Round(time.Second), f.State()))
		p.since = time.Time{}
	}
}

// pauseHoldsUp ignores a spent quota, because volume.report prints that.
func pauseHoldsUp(lim Limiter) bool {
	rate, _ := unmeter(lim)
	return IsPaused(rate) && rate.Stats().Waiting > 0
}

// IsPaused reports whether lim is paused, by this process, for all nodes or until a quota resets.
func IsPaused(lim Limiter) bool {
	_, v := unmeter(lim)
	return facts.Of(lim).State().Paused || v != nil && v.holdsUp()
}

func (f *Flags) whyPaused(lim Limiter) string {
	lim, _ = unmeter(lim)
	if n, ok := lim.(node); ok && !IsPaused(n.gate) {
		return fmt.Sprintf("the shared limit %q is paused; waiting for throttle set to resume it", n.name)
	}
	if f.flags.Changed("rate-file") {
		return fmt.Sprintf("paused by the rate file %q; waiting for that to change", f.rateFile)
	}
	return "paused by the limit; waiting for its next rate"
}
