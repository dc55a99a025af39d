package limit

import (
	"sync"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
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

// Announce has each limit printed after label, at its start and at each change. With deferring, the lines wait for
// StopDeferring. Call it before the limiters are started.
func (f *Flags) Announce(label string, deferring bool) {
	f.announcer = &announcer{label: label, lines: f.CountsLines, deferring: deferring}
}

// Show announces a limit that the caller enforces itself. Without Announce, it does nothing.
func (f *Flags) Show(name string, rate throttle.Rate) { f.announcer.show(name, rate, false) }

// StopDeferring prints the pending lines, and each later one at once.
func (f *Flags) StopDeferring() {
	a := f.announcer
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deferring = false
	a.flush()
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

func (a *announcer) flush() {
	for _, line := range a.pending {
		console.Say(line)
	}
	a.pending = nil
}
