package sys

import (
	"sync"
	"time"

	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// longWait is when a wait for the limiter counts as long. It is above the usual wait among many streams, so that the
// alarm seldom rings.
const longWait = 200 * time.Millisecond

// A policy sets the options of one direction of a stream. It has no lock and reads no clock.
type policy interface {
	// interval is how long to measure between two adjustments.
	interval() time.Duration
	// adjust follows the limit, given the traffic since the last adjustment. It reports whether the kernel now keeps it.
	adjust(limit int64, recent traffic) (kept bool)
}

// traffic is what a stream moved in some time.
type traffic struct {
	bytes, calls int64
	elapsed      time.Duration
	atLimit      bool // somebody was waiting for the limiter for most of that time
	next         int  // the size of the write that is about to be made, if known
}

// rate returns the bytes a second, up to limit.
func (t traffic) rate(limit int64) float64 {
	return min(float64(t.bytes)/max(t.elapsed, time.Nanosecond).Seconds(), float64(limit))
}

// A Limit tells the limit.
type Limit interface{ State() facts.State }

// A Shaper makes the Linux kernel keep a limit too, on a TCP socket or a regular file. Each policy gives the reason for
// its options. It is safe for concurrent use, and a nil *Shaper does nothing.
//
// It acts only inside the calls of its stream, so it needs no goroutine and no Close. It ignores every failure: the
// wrapper keeps the limit anyway, and the stream's own next call reports a socket that is closed.
type Shaper struct {
	limiter   Limit
	awaitRoom func() // nil unless it sends

	mu      sync.Mutex
	policy  policy
	limit   int64         // at the last adjustment; zero before the first
	kept    bool          // the result of the last adjustment
	busy    time.Duration // the limiter's State.Busy at the last adjustment
	since   time.Time
	recent  traffic
	spacing spacing

	receiver *receiver // the policy, if it is one; only then is there an alarm
	alarm    *clock.Alarm
	waiting  int // calls between BeginWait and EndWait
}

func newShaper(p policy, limiter Limit) *Shaper {
	s := &Shaper{limiter: limiter, policy: p, since: time.Now()}
	if r, ok := p.(*receiver); ok {
		s.receiver, s.alarm = r, clock.NewAlarm(s.renewInWait)
	}
	s.Before()
	return s
}

// Kept returns the limit that the kernel has kept since the last adjustment. It reports false if there is none.
func (s *Shaper) Kept() (limit int64, ok bool) {
	if s == nil {
		return 0, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit, s.kept
}

// AwaitRoom waits until the backlog of a sending socket is small, or until a write would fail. Call it before paying
// for a write. TCP_NOTSENT_LOWAT alone does not block a write, since the kernel adds up to 64 KiB to an unsent packet.
// It does not begin to wait if ctx has ended, but ctx does not end the wait, just as it ends no bare write.
func (s *Shaper) AwaitRoom(ctx *interrupt.Context) {
	if s != nil && s.awaitRoom != nil && ctx.Err() == nil && s.limiter.State().Rate != facts.Unlimited {
		s.awaitRoom()
	}
}

// Before prepares for a read.
func (s *Shaper) Before() {
	if s != nil {
		s.step(s.limiter.State(), 0)
	}
}

// BeginWait and EndWait enclose a wait for the limiter. A pause or a deep cut makes that wait long, and the peer would
// meanwhile go on at the old rate until the receive buffer is full. So the options are also renewed once in a long wait.
func (s *Shaper) BeginWait() {
	if s != nil && s.receiver != nil {
		s.countWaits(1)
	}
}

// EndWait follows BeginWait.
func (s *Shaper) EndWait() {
	if s != nil && s.receiver != nil {
		s.countWaits(-1)
	}
}

func (s *Shaper) countWaits(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting += change; s.waiting == 0 {
		s.alarm.Stop()
	} else if s.limit != facts.Unlimited {
		s.alarm.Set(longWait)
	}
}

func (s *Shaper) renewInWait() {
	state := s.limiter.State()
	if state.Paused {
		state.Rate = 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting > 0 && state.Rate < s.limit {
		s.renew(state, 0)
	}
}

// BeforeWrite is Before for a call that has n bytes in hand. On a sending socket it also waits until they are due, or
// until ctx ends.
func (s *Shaper) BeforeWrite(ctx *interrupt.Context, n int) {
	for s != nil {
		wait := s.step(s.limiter.State(), n)
		if wait == 0 {
			return
		}
		ctx.Enter()
		err := clock.Sleep(ctx, wait)
		ctx.Leave()
		if err != nil {
			return
		}
	}
}

// step adjusts the options if it is time to, and returns how long a write of next bytes has to wait.
func (s *Shaper) step(state facts.State, next int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renew(state, next)
}

// renew is step with the mutex held.
func (s *Shaper) renew(state facts.State, next int) time.Duration {
	limit := state.Rate
	if limit == facts.Unlimited && s.limit == limit {
		return 0
	}
	now := time.Now()
	s.recent.elapsed, s.recent.next = now.Sub(s.since), next
	// A download behind a queue comes in bursts, and so waits for a part of each round trip though it is far below the limit.
	s.recent.atLimit = state.Busy-s.busy > s.recent.elapsed/2
	// A large change applies at once. A cluster's node has a slightly different rate at each of its calls.
	changed := s.limit == 0 || limit/2 > s.limit || s.limit/2 > limit || limit == facts.Unlimited
	if changed || s.adjustmentIsDue(limit) {
		s.kept = s.policy.adjust(limit, s.recent)
		s.limit, s.busy, s.since, s.recent = limit, state.Busy, now, traffic{}
	}
	if changed {
		s.spacing = spacing{} // a lead of a moment at the old limit could be one of hours at the new
	}
	if s.awaitRoom == nil {
		return 0
	}
	return s.spacing.admit(now, limit, next)
}

// adjustmentIsDue reports whether the recent traffic is enough to adjust by.
func (s *Shaper) adjustmentIsDue(limit int64) bool {
	interval := s.policy.interval()
	// A period limiter spends its whole budget in a moment, so two intervals' worth of bytes count as an interval.
	spentAtOnce := float64(s.recent.bytes+int64(s.recent.next)) >= 2*float64(limit)*interval.Seconds()
	return s.recent.elapsed >= interval || spentAtOnce || s.receiver != nil && s.receiver.windowLimitsSender(s.recent)
}

// After records a read or a write of n bytes.
func (s *Shaper) After(n int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit != facts.Unlimited {
		s.recent.bytes += int64(n)
		s.recent.calls++
	}
}

// Release lifts the limit from the stream.
func (s *Shaper) Release() {
	if s != nil {
		s.step(facts.State{Rate: facts.Unlimited}, 0)
	}
}
