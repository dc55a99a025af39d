package stream

import (
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// A handshake needs several turns, one after another, and behind 1,000 busy connections each can take seconds. So the
// first bytes of a new connection go ahead of the others. The amounts cover TLS with a chain of certificates.
const (
	openingBytes = 8 << 10
	openingTime  = 2 * time.Second
)

// An opening is what a new connection has left of that allowance, in one direction.
type opening struct {
	bytes atomic.Int64
	until time.Time
}

// Open gives the flow the allowance of a new connection.
func (f *flow) Open() {
	f.opening.bytes.Store(openingBytes)
	f.opening.until = clock.Now().Add(openingTime)
	f.stop.Opening.Store(true)
}

// spendOpening is called before n bytes are paid for. It ends the allowance unless all of them fit, so that a bulk
// transfer has none.
func (f *flow) spendOpening(n int) {
	if f.stop.Opening.Load() && (f.opening.bytes.Add(-int64(n)) < 0 || clock.Now().After(f.opening.until)) {
		f.stop.Opening.Store(false)
	}
}
