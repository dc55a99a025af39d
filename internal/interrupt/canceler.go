package interrupt

import (
	"context"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// A Canceler holds the Context of one direction of a wrapper. It replaces the Context only when a deadline that has
// passed is moved, or when it is reopened.
type Canceler struct {
	current atomic.Pointer[Context]
	least   int32
	credit  atomic.Int32
	user    context.Context

	mu       sync.Mutex
	deadline time.Time
	alarm    *clock.Alarm
	expired  bool
	closed   bool
}

// Init prepares s to follow the user's context. [CallerOf] reports least for its contexts.
func (s *Canceler) Init(user context.Context, least int) {
	s.user, s.least = user, int32(min(least, math.MaxInt32))
	s.current.Store(newContext(s))
}

// Credit returns the stream's credit; see [Caller].
func (s *Canceler) Credit() int { return int(s.credit.Load()) }

// SetCredit sets the stream's credit. It skips a needless store, which would be slow in a crowd.
func (s *Canceler) SetCredit(n int) {
	if s.Credit() != n {
		s.credit.Store(int32(n))
	}
}

// Context returns the context for a call that starts now.
func (s *Canceler) Context() *Context { return s.current.Load() }

// SetDeadline ends present and future waits at t with os.ErrDeadlineExceeded. The zero time means never.
func (s *Canceler) SetDeadline(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alarm == nil {
		s.alarm = clock.NewAlarm(s.ring)
	}
	s.deadline = t
	s.check()
}

// Deadline returns the earlier of what SetDeadline was last given and the deadline of the user's context, or zero.
func (s *Canceler) Deadline() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if user, ok := s.user.Deadline(); ok && (s.deadline.IsZero() || user.Before(s.deadline)) {
		return user
	}
	return s.deadline
}

func (s *Canceler) ring() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.check()
}

// check works from the deadline as it is now, so the ring of an alarm that was since moved does no harm.
func (s *Canceler) check() {
	if s.closed {
		return
	}
	if s.deadline.IsZero() {
		s.alarm.Stop()
	} else if left := time.Until(s.deadline); left > 0 {
		s.alarm.Set(left)
	} else {
		s.alarm.Stop()
		s.expired = true
		s.Context().end(os.ErrDeadlineExceeded)
		return
	}
	if s.expired {
		s.expired = false
		s.current.Store(newContext(s))
	}
}

// Close ends present and future waits with cause, whatever ended them before.
func (s *Canceler) Close(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.alarm != nil {
		s.alarm.Stop()
	}
	c := s.Context()
	if c.Context.Err() != nil {
		c = newContext(s)
	}
	c.end(cause)
	s.current.Store(c)
}

// Reopen undoes Close for future waits. It is for a wrapper that has no deadlines.
func (s *Canceler) Reopen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		s.closed = false
		s.current.Store(newContext(s))
	}
}
