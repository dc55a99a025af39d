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
	// Highest is the highest configured rate of the members in use, if they differ and no rate overrides them. Otherwise it
	// is zero. Members that are configured with no limit do not count.
	Highest throttle.Rate
	// Overridden is set if Rate comes from [Limiter.SetRate], and not from the configured rates of the members.
	Overridden bool
	Paused     bool
	// Nodes is the number of members in use, and Members describes them. A file has room to describe 1,024; any more
	// keep the limit too.
	Nodes   int
	Members []Member
}

// A Member describes a [Limiter] that was used in the last half second.
type Member struct {
	Name    string // with U+FFFD in place of each character that is not printable
	Process int    // its id, as that process sees it
	Weight  int
	Rate    throttle.Rate // what it has moved in each of the last one or two seconds
	Bytes   int64         // since it was opened
}

// Inspect reads the file. It changes no setting, and does not count as a use of this member.
func (l *Limiter) Inspect(ctx context.Context) (s Snapshot, err error) {
	if l.queue() == nil {
		return Snapshot{Rate: throttle.Unlimited}, nil
	}
	if err := ctx.Err(); err != nil {
		return s, err
	}
	err = l.withFile(func(f *file) {
		now := clock.Now()
		s.Rate, s.Overridden = f.total(now)
		s.Paused = f.paused.Load() == 1
		for r := range f.inUse(now) {
			s.Members = append(s.Members, r.member())
			if configured := throttle.Rate(r.configured.Load()); !s.Overridden && configured > s.Rate && configured != throttle.Unlimited {
				s.Highest = max(s.Highest, configured)
			}
		}
		s.Nodes = len(s.Members)
	})
	return s, err
}

// Rate returns the rate of all members together, also during a pause.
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
func (l *Limiter) SetConfiguredRate(rate throttle.Rate) error {
	if err := queue.CheckRate(rate); err != nil {
		return fmt.Errorf("local: %w", err)
	}
	return l.withFile(func(*file) { l.member.configured = rate })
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
