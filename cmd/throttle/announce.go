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

	mu      sync.Mutex
	holding bool
	held    []string
	shown   map[string]string
}

func (a *announcer) show(name string, rate throttle.Rate, paused bool) {
	if a == nil {
		return
	}
	text := describe(rate, paused)
	if a.lines && !paused && rate != throttle.Unlimited {
		text = fmt.Sprintf("%d lines/s", int64(rate))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.shown[name] == text {
		return
	}
	if a.shown == nil {
		a.shown = map[string]string{}
	}
	a.shown[name] = text
	a.held = append(a.held, a.label+name+": "+text)
	if !a.holding || paused { // a pause may be why nothing comes
		a.flush()
	}
}

// stopHolding prints the lines that were held back, and each later one at once.
func (a *announcer) stopHolding() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holding = false
	a.flush()
}

func (a *announcer) flush() {
	for _, line := range a.held {
		say(line)
	}
	a.held = nil
}

// warnOfPauses prints one line for each pause that holds anything up, so that a job which shows no limits does not hang
// without a word.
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
