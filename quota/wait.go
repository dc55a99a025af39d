package quota

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// A waiting caller looks at the file now and then, since another process may give its lease back. A timer also knows
// nothing of a suspend or of a clock that is set. The pause doubles from firstPoll to lastPoll.
const (
	firstPoll = 100 * time.Millisecond
	lastPoll  = 5 * time.Minute
)

// A shortage is what a caller learns when the volume is spent.
type shortage struct {
	resets  time.Time
	changed <-chan struct{}
}

// await returns when it is worth asking again, which is after pause at the latest, or when ctx ends.
func (s *shortage) await(ctx context.Context, pause time.Duration) {
	timer := clock.NewTimer(min(pause, s.resets.Sub(clock.Now())))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.changed:
	case <-ctx.Done():
	}
}

// wake makes the waiting callers ask again. It is called with the mutex held.
func (l *Limiter) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
