package limit

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// inspectEvery is how often a process that uses a shared limit compares the configured rates.
const inspectEvery = 500 * time.Millisecond

const nothingLimited = "no rate is stored, so nothing is limited; give -L, or store a rate with throttle set"

// A sharedWatch warns when a limit that is shared, through a file or Redis, is not the one that the user is likely to expect.
type sharedWatch struct {
	title    string
	lines    bool     // the limit is in lines
	ownLimit bool     // the command line has a limit, or says that there is none
	said     sync.Map // the texts that warnOnce has printed

	moved           int64         // at the last call of inUse
	lowest, highest throttle.Rate // at the last call of compare
}

func (f *Flags) newWatch(title string) *sharedWatch {
	ownLimit := slices.ContainsFunc([]string{"rate", "rate-file", "up", "down"}, f.flags.Changed)
	return &sharedWatch{title: title, lines: f.CountsLines, ownLimit: ownLimit}
}

// inUse reports whether a limiter has moved bytes since the last call, or has callers waiting.
func (w *sharedWatch) inUse(stats throttle.Stats) bool {
	moved := stats.Bytes != w.moved
	w.moved = stats.Bytes
	return moved || stats.Waiting > 0
}

// compare warns if the configured rates differ, which a highest above zero says. A difference counts when it is seen
// twice in a row, because processes that follow one timetable do not change at the same instant.
func (w *sharedWatch) compare(lowest, highest throttle.Rate) {
	if highest > 0 && highest == w.highest && lowest == w.lowest {
		w.warnOnce(fmt.Sprintf("its nodes have different limits, from %s to %s; the lowest applies to all of them together",
			describeLimit(lowest, false, w.lines), describeLimit(highest, false, w.lines)))
	}
	w.lowest, w.highest = lowest, highest
}

func (w *sharedWatch) warnOnce(text string) {
	if _, said := w.said.LoadOrStore(text, true); !said {
		console.Warn(fmt.Errorf("%s: %s", w.title, text))
	}
}
