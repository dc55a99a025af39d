package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
)

// An announcer prints each limit when it changes. A nil one prints nothing.
type announcer struct {
	label string // the start of each line
	lines bool   // the limits are in lines

	mu        sync.Mutex
	deferring bool // lines wait in pending until the first byte, as -W asks
	pending   []string
	shown     map[string]string // the last text for each limiter
}

func (a *announcer) show(name string, rate throttle.Rate, paused bool) {
	if a == nil {
		return
	}
	text := describeLimit(rate, paused, a.lines)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.shown[name] == text {
		return
	}
	if a.shown == nil {
		a.shown = map[string]string{}
	}
	a.shown[name] = text
	a.pending = append(a.pending, a.label+name+": "+text)
	if !a.deferring || paused { // a pause is shown at once, since it may be what delays the first byte
		a.flush()
	}
}

// stopDeferring prints the pending lines, and each later one at once.
func (a *announcer) stopDeferring() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deferring = false
	a.flush()
}

func (a *announcer) flush() {
	for _, line := range a.pending {
		say(line)
	}
	a.pending = nil
}

// warnOfPauses prints one line for each pause that holds anything up, so that a job which shows no limits does not hang
// silently.
func (f *limitFlags) warnOfPauses(limiters ...steerable) {
	if f.quiet {
		return
	}
	warned := false
	for range time.Tick(pollEvery) {
		warned = warned && slices.ContainsFunc(limiters, isPaused)
		for _, lim := range limiters {
			if !warned && isPaused(lim) && lim.Stats().Waiting > 0 {
				say("throttle: " + f.whyPaused(lim))
				warned = true
			}
		}
	}
}

func isPaused(lim steerable) bool { return facts.Of(lim).State().Paused }

func (f *limitFlags) whyPaused(lim steerable) string {
	if n, ok := lim.(node); ok && !isPaused(n.gate) {
		return fmt.Sprintf("the shared limit %q is paused; waiting for throttle set to resume it", f.key)
	}
	if f.flags.Changed("rate-file") {
		return fmt.Sprintf("paused by the rate file %q; waiting for that to change", f.rateFile)
	}
	return "paused by the limit; waiting for its next rate"
}
