package nice

import (
	"cmp"
	"slices"
	"time"
)

// logTicks covers the longest path and the longest queue twice, since a step looks back from its start too.
const logTicks = 128

// A sendLog holds how many bytes had been granted at each of the last ticks.
type sendLog []logEntry

type logEntry struct{ seconds, bytes float64 }

func (l *sendLog) add(now time.Duration, granted int64) {
	if len(*l) == logTicks {
		*l = slices.Delete(*l, 0, 1)
	}
	*l = append(*l, logEntry{now.Seconds(), float64(granted)})
}

// before returns how many bytes had been granted some seconds before a time.
func (l sendLog) before(t time.Duration, seconds float64) float64 {
	at := t.Seconds() - seconds
	i, _ := slices.BinarySearchFunc(l, at, func(e logEntry, at float64) int { return cmp.Compare(e.seconds, at) })
	if i == 0 || i == len(l) {
		return l[max(0, i-1)].bytes
	}
	a, b := l[i-1], l[i]
	return a.bytes + (b.bytes-a.bytes)*(at-a.seconds)/(b.seconds-a.seconds)
}
