package limit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

const (
	// inspectEvery is how often a node in use compares the configured rates. A difference counts when it is seen twice
	// in a row, because nodes that follow one timetable do not change at the same instant.
	inspectEvery = 500 * time.Millisecond
	// rejoinEvery is how often an idle node calls Redis while a stored rate applies. After 50 s without a call, it could
	// no longer tell that Redis has lost that rate.
	rejoinEvery = 20 * time.Second
)

// A sharedWatch warns when a shared limit is not the one that the user is likely to expect.
type sharedWatch struct {
	title    string
	lines    bool // the limit is in lines
	ownLimit bool // the command line has a limit, or says that there is none

	overridden atomic.Bool
	said       sync.Map // the texts that warnOnce has printed
}

const nothingLimited = "no rate is stored, so nothing is limited; give -L, or store a rate with throttle set"

func (f *Flags) newWatch(title string) *sharedWatch {
	ownLimit := slices.ContainsFunc([]string{"rate", "rate-file", "up", "down"}, f.flags.Changed)
	return &sharedWatch{title: title, lines: f.CountsLines, ownLimit: ownLimit}
}

// report takes a status that came from Redis.
func (w *sharedWatch) report(s cluster.Status) {
	w.overridden.Store(s.Overridden)
	switch {
	case s.Lost:
		console.Warn(fmt.Errorf("%s: Redis has lost what throttle set stored; going on with the limit %s",
			w.title, describeLimit(s.Rate, s.Paused, w.lines)))
	case s.Rate == throttle.Unlimited && !s.Overridden && !s.Paused && !w.ownLimit:
		w.warnOnce(nothingLimited)
	}
}

// run looks at lim at each tick. It ignores errors, since the node reports them.
func (w *sharedWatch) run(ticks <-chan time.Time, lim *cluster.Limiter) {
	var before cluster.Snapshot
	var moved int64
	lastCall := time.Now()
	for now := range ticks {
		var state cluster.Snapshot
		stats := lim.Stats()
		switch {
		case stats.Bytes != moved || stats.Waiting > 0:
			state, _ = lim.Inspect(context.Background())
			moved, lastCall = stats.Bytes, now
		case w.overridden.Load() && now.Sub(lastCall) >= rejoinEvery:
			ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond) // a pause would hold it
			_, _ = lim.Take(ctx, 0)
			cancel()
			lastCall = now
		}
		if state.Highest > 0 && state.Highest == before.Highest && state.Rate == before.Rate {
			w.warnOfDifference(state.Rate, state.Highest)
		}
		before = state
	}
}

func (w *sharedWatch) warnOfDifference(lowest, highest throttle.Rate) {
	w.warnOnce(fmt.Sprintf("its nodes have different limits, from %s to %s; the lowest applies to all of them together",
		describeLimit(lowest, false, w.lines), describeLimit(highest, false, w.lines)))
}

func (w *sharedWatch) warnOnce(text string) {
	if _, said := w.said.LoadOrStore(text, true); !said {
		console.Warn(fmt.Errorf("%s: %s", w.title, text))
	}
}
