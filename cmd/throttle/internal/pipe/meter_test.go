package pipe

import (
	"math"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/zone"
)

func TestAReportHasTheFiguresThatWereAskedFor(t *testing.T) {
	for want, show := range map[string]fields{
		"a?b: 25%":               {progress: true},
		"a?b: 0:00:10":           {timer: true},
		"a?b: 0:00:15 left":      {eta: true},
		"a?b: 2.00KiB/s":         {rate: true},
		"a?b: 1.00KiB/s average": {average: true},
		"a?b: 10.0KiB":           {bytes: true},
		"a?b: 10.0KiB of 40.0KiB 25% 0:00:10 2.00KiB/s 0:00:15 left": {true, true, true, true, false, true, false},
	} {
		m := meter{name: "a\x1bb", show: show, size: 40 << 10}
		m.restart(time.Unix(0, 0))
		m.add(sample{time.Unix(8, 0), 6 << 10})
		m.add(sample{time.Unix(10, 0), 10 << 10})
		if got := m.plain(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheTimeOfTheFinish(t *testing.T) {
	local, _ := zone.Local()
	noon := time.Date(2026, time.June, 1, 12, 0, 0, 0, local)
	for seconds, want := range map[float64]string{90: "12:01:30", 13 * 3600: "2026-06-02 01:00:00", math.Inf(1): "-:--:--"} {
		if got := finishTime(noon, seconds); got != want {
			t.Errorf("after %v s: got %q, want %q", seconds, got, want)
		}
	}
}
