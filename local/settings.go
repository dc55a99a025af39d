package local

import (
	"context"
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
)

// A Snapshot is what the file holds at one moment.
type Snapshot struct {
	// Rate is that of all members together. It is zero if the file has none and no member is in use.
	Rate throttle.Rate
	// HighestConfigured is the highest configured rate of the members in use, not counting [throttle.Unlimited]. It is
	// zero if that equals Rate, or if Overridden is set.
	HighestConfigured throttle.Rate
	// Overridden is set if Rate comes from [Limiter.SetRate], and not from the configured rates of the members.
	Overridden bool
	Paused     bool
	// Nodes is the number of Members, under the name that package cluster gives it.
	Nodes int
	// Members are those in use. A file has room for 1,024; any more keep the limit too, but are not counted here.
	Members []Member
	// Idle are the members that are not in use, and have called [Limiter.Announce] in the last half second.
	Idle []Member
}

// A Member describes a [Limiter].
type Member struct {
	Name   string // with U+FFFD in place of each character that is not printable
	PID    int    // as its process sees it
	Weight int
	Rate   throttle.Rate // its average over the last one to two seconds
	Bytes  int64         // since it was opened
	State  string        // what an idle member has announced
}

// Inspect reads the file. It changes no setting, and does not count as a use of this member. It never waits, so
// it looks at ctx only at the start.
func (l *Limiter) Inspect(ctx context.Context) (s Snapshot, err error) {
	if l.queue() == nil {
		return Snapshot{Rate: throttle.Unlimited}, nil
	}
	if err := ctx.Err(); err != nil {
		return s, err
	}
	err = l.withFile(func(f *file) {
		now := time.Now()
		s.Rate, s.Overridden = f.total(f.count(now, nil).lowest)
		s.Paused = f.paused.Load() == 1
		for r, configured := range f.fresh(now) {
			if configured <= 0 {
				s.Idle = append(s.Idle, r.member(true))
				continue
			}
			s.Members = append(s.Members, r.member(false))
			if !s.Overridden && configured > s.Rate && configured < off {
				s.HighestConfigured = max(s.HighestConfigured, configured)
			}
		}
		if s.Rate == throttle.Unlimited && !s.Overridden && s.Members == nil {
			s.Rate = 0
		}
		s.Nodes = len(s.Members)
	})
	return s, err
}

// Announce shows that the member is still there while it is not in use. For half a second, [Limiter.Inspect] lists it
// with the first eight bytes of state, such as "idle". Members without a rate of their own keep to its configured one.
// Call it several times a second.
func (l *Limiter) Announce(state string) {
	if l.queue() != nil {
		l.update(func(int) {
			if l.member.state = state; !l.member.inUse {
				l.member.refresh(func(f *file) { l.member.offer(f, false) })
			}
		})
	}
}

// Rate returns the rate of all members together, also during a pause. It reads the file, and returns the last known
// rate if that fails.
func (l *Limiter) Rate() throttle.Rate {
	rate := throttle.Unlimited
	if l.queue() != nil {
		l.update(func(int) {
			l.member.refresh(func(*file) {})
			rate = l.member.total
		})
	}
	return rate
}

// SetRate stores a rate for all members, which they follow within half a second. It overrides their configured rates,
// also after they restart, until [Limiter.ResetRate].
func (l *Limiter) SetRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("local: %w", err)
	}
	return l.withFile(func(f *file) { f.override.Store(int64(rate)) })
}

// ResetRate removes what SetRate stored, and the rate that was left by members which have gone. All members then go back
// to the configured rate.
func (l *Limiter) ResetRate() error {
	return l.withFile(func(f *file) {
		f.override.Store(0)
		f.bucket.setRate(f.bucket.rate.Load(), min(int64(f.count(time.Now(), nil).lowest), uncounted))
	})
}

// Pause holds the callers of all members, within half a second, until any member calls Resume. It is stored as a rate is.
func (l *Limiter) Pause() error { return l.withFile(func(f *file) { f.paused.Store(1) }) }

// Resume ends a pause for all members.
func (l *Limiter) Resume() error { return l.withFile(func(f *file) { f.paused.Store(0) }) }

// SetConfiguredRate replaces the rate that this member was opened with, as a restart with a new configuration would.
// Here [throttle.Unlimited] asks for no limit, also for the members that only follow. The rate is kept even while the file is damaged.
func (l *Limiter) SetConfiguredRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("local: %w", err)
	}
	if l.queue() == nil {
		return fmt.Errorf("local: %w", queue.ErrNotMade)
	}
	l.update(func(int) {
		m := &l.member
		changed := m.configured != min(rate, off)
		m.configured = min(rate, off)
		m.refresh(func(f *file) { m.offer(f, changed) })
	})
	l.q.Notify(facts.Reconfigured)
	return nil
}

// withFile calls f with the file, and applies any change to this member without waiting for its next review.
func (l *Limiter) withFile(f func(*file)) error {
	err := queue.ErrNotMade
	if l.queue() != nil {
		l.update(func(int) {
			l.member.refresh(f)
			err = l.member.err
		})
	}
	if err != nil {
		return fmt.Errorf("local: %w", err)
	}
	return nil
}
