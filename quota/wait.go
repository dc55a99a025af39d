package quota

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// lookEvery is how often a limiter reads the file while it holds a lease or callers wait. An operator may have changed it,
// and a timer knows nothing of a suspend or of a clock that is set.
const lookEvery = 2 * time.Second

// A process holds the lock for microseconds, unless it is stopped. So the pause between two tries starts short, and doubles.
const (
	firstRetry = 20 * time.Microsecond
	lastRetry  = 100 * time.Millisecond
	// patience is how long a method without a context tries.
	patience = 5 * time.Second
)

// retry calls try with the mutex held, and again while the file is locked, until ctx ends.
func (l *Limiter) retry(ctx context.Context, try func() error) error {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		l.mu.Lock()
		err := try()
		l.unlock()
		if !isLocked(err) || clock.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

// retryAWhile is retry for a method without a context.
func (l *Limiter) retryAWhile(try func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return l.retry(ctx, try)
}

// A shortage stands for the callers that wait because the volume is spent.
type shortage struct {
	over      context.Context // ends when they should ask again
	end       context.CancelFunc
	callers   int
	epoch     stamp
	overdrawn bool
}

// join adds a caller to the shortage. It is called with the mutex held, and the caller later calls leave.
func (l *Limiter) join() *shortage {
	if l.shortage == nil {
		l.shortage = new(shortage)
		l.shortage.over, l.shortage.end = context.WithCancel(context.Background())
	}
	s := l.shortage
	s.callers++
	s.epoch, s.overdrawn = l.account.seen.Epoch, l.account.overdrawn()
	return s
}

func (l *Limiter) leave(s *shortage) {
	l.mu.Lock()
	defer l.unlock()
	if s.callers--; s.callers == 0 && s == l.shortage {
		l.endShortage()
	}
}

func (l *Limiter) endShortage() {
	if l.shortage != nil {
		l.shortage.end()
		l.shortage = nil
	}
}

// unlock wakes the callers that may go on, sees to it that the file is read again in time, and frees the mutex.
func (l *Limiter) unlock() {
	defer l.mu.Unlock()
	a := &l.account
	l.left.Store(a.left())
	if s := l.shortage; s != nil && (a.closed || a.left() > 0 || a.seen.Epoch != s.epoch || s.overdrawn && !a.overdrawn()) {
		l.endShortage()
	}
	if needed := l.shortage != nil || a.held > 0 || a.owed > 0 && !l.failed; needed && !a.closed && !l.alarmSet {
		wait := lookEvery
		if untilReset := time.Until(a.resets()); untilReset > 0 {
			wait = min(wait, untilReset)
		}
		l.alarmSet, l.used = true, false
		l.alarm.Set(wait)
	}
}

// ring reads the file, and gives back a lease that has not been used since the last time.
func (l *Limiter) ring() {
	l.mu.Lock()
	defer l.unlock()
	l.alarmSet = false
	var err error
	switch a := &l.account; {
	case l.shortage == nil && a.held+a.owed == 0:
	case l.used:
		err = a.update(nil)
	default:
		err = a.release()
	}
	if l.failed = err != nil && !isLocked(err); l.failed {
		l.account.held = 0 // the next Take then reads the file, and reports why that fails
		l.endShortage()
	}
}
