package local

import (
	"context"
	"fmt"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/queue"
)

// A Snapshot is what the file holds at one moment.
type Snapshot struct {
	// Rate is that of all members together. It is zero if none is stored and no member is in use.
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
}

// A Member describes a [Limiter] that was used in the last half second.
type Member struct {
	Name   string // with U+FFFD in place of each character that is not printable
	PID    int    // as its process sees it
	Weight int
	Rate   throttle.Rate // its average over the last one to two seconds
	Bytes  int64         // since it was opened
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
		now := clock.Now()
		s.Rate, s.Overridden = f.total(f.count(now, nil))
		s.Paused = f.paused.Load() == 1
		for r := range f.inUse(now) {
			s.Members = append(s.Members, r.member())
			configured := throttle.Rate(r.configured.Load())
			if !s.Overridden && configured > s.Rate && configured != throttle.Unlimited {
				s.HighestConfigured = max(s.HighestConfigured, configured)
			}
		}
		s.Nodes = len(s.Members)
	})
	return s, err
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

// ResetRate removes what SetRate stored, so that all members go back to the configured rate.
func (l *Limiter) ResetRate() error { return l.withFile(func(f *file) { f.override.Store(0) }) }

// Pause holds the callers of all members, within half a second, until any member calls Resume. It is stored as a rate is.
func (l *Limiter) Pause() error { return l.withFile(func(f *file) { f.paused.Store(1) }) }

// Resume ends a pause for all members.
func (l *Limiter) Resume() error { return l.withFile(func(f *file) { f.paused.Store(0) }) }

// SetConfiguredRate replaces the rate that this member was opened with, as a restart with a new configuration would.
// The rate is kept even while the file is damaged.
func (l *Limiter) SetConfiguredRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("local: %w", err)
	}
	if l.queue() == nil {
		return fmt.Errorf("local: %w", queue.ErrNotMade)
	}
	l.update(func(int) {
		l.member.configured = rate
		l.member.refresh(func(*file) {})
	})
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
