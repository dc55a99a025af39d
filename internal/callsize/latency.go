package callsize

import (
	"sync/atomic"
	"time"
)

// maxLatency tells a round trip from a long poll.
const maxLatency = time.Second

// A Latency learns a fixed cost that lies outside the calls of a stream, such as the wait for the header of a response.
// It is safe for concurrent use, and the zero value has learned nothing.
type Latency struct{ last atomic.Int64 }

// Observe records one wait, and reports whether it is the usual cost and no stall.
func (l *Latency) Observe(d time.Duration) (usual bool) {
	last := time.Duration(l.last.Swap(int64(d)))
	return d <= maxLatency && d/stallFactor <= last
}
