package throttle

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

// open gives the side the allowance of a new connection.
func (s *side) open() {
	s.opening.bytes.Store(openingBytes)
	s.opening.until = clock.Now().Add(openingTime)
	s.waits.Opening.Store(true)
}

// spendOpening is called before n bytes are paid for. It ends the allowance unless all of them fit, so that a bulk
// transfer has none.
func (s *side) spendOpening(n int) {
	if s.waits.Opening.Load() && (s.opening.bytes.Add(-int64(n)) < 0 || clock.Now().After(s.opening.until)) {
		s.waits.Opening.Store(false)
	}
}
