package limit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// A reportedPause is a pause whose start has been printed, and whose end has not.
type reportedPause struct {
	sync.Mutex
	since time.Time // zero if there is none
}

// WarnOfPauses calls CheckPause for as long as the program runs. It returns only if Quiet is set.
func (f *Flags) WarnOfPauses(limits ...*Limit) {
	if f.Quiet {
		return
	}
	for range time.Tick(pollEvery) {
		f.CheckPause(limits...)
	}
}

// CheckPause prints one line when a pause holds anything up, so that a job which shows no limits does not hang silently,
// and one when that pause has ended.
func (f *Flags) CheckPause(limits ...*Limit) {
	p := &f.pause
	p.Lock()
	defer p.Unlock()
	if p.since.IsZero() {
		if i := slices.IndexFunc(limits, pauseHoldsUp); i >= 0 {
			console.Say("throttle: " + f.whyPaused(limits[i]))
			p.since = time.Now()
		}
	} else if !slices.ContainsFunc(limits, (*Limit).IsPaused) {
		console.Say(fmt.Sprintf("throttle: resumed after %v; %s", time.Since(p.since).Round(time.Second), f.State()))
		p.since = time.Time{}
	}
}

// pauseHoldsUp ignores a spent quota, because volume.report prints that.
func pauseHoldsUp(l *Limit) bool { return l.rateIsPaused() && l.Stats().Waiting > 0 }

func (f *Flags) whyPaused(l *Limit) string {
	if !isPaused(l.own) && l.shared != nil {
		return fmt.Sprintf("the shared limit %q is paused; waiting for throttle set to resume it", l.shared.name)
	}
	if f.flags.Changed("rate-file") {
		return fmt.Sprintf("paused by the rate file %q; waiting for that to change", f.rateFile)
	}
	return "paused by the limit; waiting for its next rate"
}
