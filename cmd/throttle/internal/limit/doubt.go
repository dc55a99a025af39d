package limit

import (
	"fmt"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/internal/zone"
	"github.com/throttle/throttle/timetable"
)

// CheckTyped looks for a doubtful number in a size, rate or timetable from the command line. It returns an error for one
// that is probably misread, and warns of any other.
func CheckTyped(source, text string) error {
	if doubt, _ := units.FindDoubt(text); doubt.Grave {
		return fmt.Errorf("%s: %s", source, doubt.Reason)
	}
	warnOfDoubt(source, text)
	return nil
}

// warnOfDoubt is all that a rate file gets, because text that was once accepted there keeps its meaning.
func warnOfDoubt(source, text string) {
	if doubt, found := units.FindDoubt(text); found {
		console.Warn(fmt.Errorf("%s: %s", source, doubt.Reason))
	}
}

// warnOfZone warns if a timetable goes by a local time that is not known.
func warnOfZone(table *timetable.Timetable) {
	text := strings.ToUpper(table.String())
	hasTimes, hasZone := strings.Contains(text, ":"), strings.Contains(text, "TZ")
	if _, err := zone.Local(); err != nil && hasTimes && !hasZone {
		console.Warn(fmt.Errorf("%w, so the timetable goes by UTC; write a name such as Asia/Tokyo", err))
	}
}
