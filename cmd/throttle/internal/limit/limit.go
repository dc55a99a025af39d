package limit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
)

// A Limit is all that holds one direction of a job: its own rate, a total that it shares, and quotas. SetRate and Pause
// are for the job's own -L or rate file, so they never undo what an operator has set for all.
type Limit struct {
	throttle.Limiter // the chain of the parts

	own     ownLimiter    // under a shared total, it has only the ceiling and the job's own pause
	ceiling throttle.Rate // of --cap
	shared  *sharedLimit  // or nil
	volumes []*volume
	refusal atomic.Pointer[error]
}

// An ownLimiter is a *bucket.Limiter or a *period.Limiter.
type ownLimiter interface {
	throttle.Limiter
	SetRate(throttle.Rate) error
	Pause()
	Resume()
	Stats() throttle.Stats
}

// link makes the chain, once the parts are set.
func (l *Limit) link() {
	l.Limiter = l.own
	if l.shared != nil {
		l.Limiter = throttle.Chain(l.Limiter, l.shared.limiter)
	}
	for _, v := range l.volumes {
		l.Limiter = throttle.Chain(l.Limiter, v)
	}
}

// Take implements throttle.Limiter.
func (l *Limit) Take(ctx context.Context, n int) (int, error) {
	granted, err := l.Limiter.Take(ctx, n)
	if err != nil && ctx.Err() == nil && !errors.Is(err, fs.ErrClosed) { // the limiters are closed when the job stops
		refusal := fmt.Errorf("the limit refused a transfer: %w", err)
		l.refusal.CompareAndSwap(nil, &refusal)
	}
	return granted, err
}

// Unwrap lets streams see the rate.
func (l *Limit) Unwrap() throttle.Limiter { return l.Limiter }

// Refusal returns the first error with which the limit has cut a stream, as a spent quota or a damaged file does, or nil.
func (l *Limit) Refusal() error {
	if err := l.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// SetRate implements timetable.Target.
func (l *Limit) SetRate(rate throttle.Rate) error {
	if l.shared != nil {
		return l.shared.configure(rate)
	}
	return l.own.SetRate(min(rate, l.ceiling))
}

// Pause holds only this job.
func (l *Limit) Pause() { l.own.Pause() }

// Resume ends what Pause began.
func (l *Limit) Resume() { l.own.Resume() }

// Rate returns the lowest rate of the parts.
func (l *Limit) Rate() throttle.Rate { return throttle.StateOf(l).Rate }

func isPaused(lim throttle.Limiter) bool { return throttle.StateOf(lim).Paused }

// IsPaused reports whether the job is paused by its own limit, for all jobs, or until its quota resets.
func (l *Limit) IsPaused() bool { return l.rateIsPaused() || l.waitsForQuota() }

func (l *Limit) waitsForQuota() bool { return slices.ContainsFunc(l.volumes, (*volume).holdsUp) }

func (l *Limit) rateIsPaused() bool {
	return isPaused(l.own) || l.shared != nil && isPaused(l.shared.limiter)
}

// Stats returns the bytes that the job has moved, and how many callers wait.
func (l *Limit) Stats() throttle.Stats {
	stats := l.own.Stats()
	if l.shared != nil {
		waiting := stats.Waiting
		stats = l.shared.limiter.Stats()
		stats.Waiting += waiting
	}
	if l.waitsForQuota() {
		stats.Waiting++
	}
	return stats
}

// leaveTimeout is how long the end of the program may wait for Redis, or for the file of a quota.
const leaveTimeout = 2 * time.Second

// Leave gives back what the limits hold of a shared total or of a quota. They must not be used afterwards.
func Leave(limits ...*Limit) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	for _, l := range limits {
		for _, v := range l.volumes {
			v.leave(ctx)
		}
		if l.shared != nil {
			_ = l.shared.leave(ctx) // if that fails, its share expires
		}
	}
}
