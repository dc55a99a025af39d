// Package quota limits how many bytes may move in each hour, day, week, month or number of days, and keeps the plan and the
// count in a file.
//
// Any number of processes may open the same file. A limiter counts a lease of bytes there, and waits for the disk, before it
// grants them. So writers never exceed the plan, even across a power cut, and a crash wastes only that lease: at most 1% of
// the plan and at most 64 MB. A reader reads before it pays, and so can exceed the plan by one read.
//
// A quota sets no rate. For one, put it last in a [throttle.Chain].
package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/queue"
	"github.com/throttle/throttle/internal/statefile"
)

// ErrSpent is wrapped by the error of a limiter with [WithRefusal] whose volume is spent.
var ErrSpent = errors.New("quota: the volume is spent")

// A Limiter is a volume quota, made by [Open]. It is safe for concurrent use. It holds no descriptor and no goroutine, and
// gives its lease back a few seconds after its last use, so only a program that is about to end has to close it. A nil or
// zero Limiter limits nothing.
type Limiter struct {
	own
	settings
	left atomic.Int64 // the account's, for reading without the mutex

	mu       sync.Mutex
	account  account
	shortage *shortage // nil unless callers wait
	alarm    *clock.Alarm
	alarmSet bool
	used     bool // since the alarm was set
	failed   bool // the file was unusable at the last alarm, and nothing has been charged since
}

// Open returns a limiter that counts in the file at path. If there is no such file, it creates one that only this user can
// open. A file of another kind or of a newer version, or a damaged one, is an error and stays as it is.
//
// A file has one plan. If plan is another, it replaces that for every limiter, and the count stays until its next reset.
// With the zero Plan, Open follows the plan of the file, which then has to exist.
//
// Once the volume is spent, callers wait for the reset, unless an option says otherwise.
func Open(path string, plan Plan, opts ...Option) (*Limiter, error) {
	l := new(Limiter)
	l.own, l.alarm = facts.OwnedBy(l, provider{facts.Outside(l), l}), clock.NewAlarm(l.ring)
	err := l.apply(opts)
	if err == nil {
		path, err = statefile.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("quota: %w", err)
	}
	l.account.file = file{path: path, perm: 0o600}
	if l.after.Rate() != throttle.Unlimited {
		l.account.slowRate = int64(l.after.Rate())
	}
	err = l.retryAWhile(func() error { return l.account.open(plan) })
	if plan.IsZero() && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`quota: %w, and the plan is unset; make one with Parse, such as from "500GB/month"`, err)
	} else if err != nil {
		return nil, fmt.Errorf("quota: %w", err)
	}
	return l, nil
}

func (l *Limiter) unmade() bool { return l == nil || l.alarm == nil }

// Take implements [throttle.Limiter]. It fails if the bytes cannot be recorded, as on a full disk, and after Close.
func (l *Limiter) Take(ctx context.Context, n int) (granted int, err error) {
	if l.unmade() {
		return facts.NoLimit.Take(ctx, n)
	}
	n = max(n, 0)
	for done := false; !done; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		var spent *shortage
		err = l.retry(ctx, func() (err error) {
			if granted, done, err = l.tryTake(n); !done && err == nil {
				spent = l.join()
			}
			return err
		})
		if spent != nil {
			granted, done, err = l.waitOut(ctx, n, spent)
		}
		if err != nil {
			return 0, cmp.Or(ctx.Err(), err)
		}
	}
	return granted, nil
}

// tryTake grants up to n bytes, or reports false if the caller has to wait. It is called with the mutex held. A Take of
// nothing succeeds unless the plan is overdrawn, so that a stream of exactly the plan's size can read its end.
func (l *Limiter) tryTake(n int) (granted int, ok bool, err error) {
	a := &l.account
	if n > 0 {
		l.used = true
		var got int64
		got, err = a.grant(int64(n))
		granted, ok = int(got), got > 0
	} else {
		if a.expire(); a.held == 0 {
			err = a.update(nil)
		}
		ok = !a.overdrawn()
	}
	switch {
	case err != nil:
		return 0, false, fmt.Errorf("quota: %w", err)
	case !ok && l.refuses:
		return 0, false, fmt.Errorf("%w: %v resets at %s", ErrSpent, a.seen.plan, a.resets().Format("2006-01-02 15:04 MST"))
	}
	return granted, ok, nil
}

// waitOut waits until the shortage is over and reports false, unless the lower rate grants bytes before that.
func (l *Limiter) waitOut(ctx context.Context, n int, spent *shortage) (granted int, ok bool, err error) {
	defer l.leave(spent)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(spent.over, cancel)()
	if l.after == nil {
		<-ctx.Done()
		return 0, false, nil
	}
	if granted, err = l.after.Take(ctx, n); err != nil {
		return 0, false, nil // only ctx ends that wait
	}
	var due time.Time
	err = l.retry(ctx, func() (err error) {
		due, err = l.account.book(int64(granted))
		return err
	})
	switch wait := time.Until(due); {
	case isLocked(err):
		l.after.Refund(granted)
		return 0, false, nil
	case err != nil:
		return 0, false, fmt.Errorf("quota: %w", err)
	case wait > 0 && clock.Sleep(ctx, wait) != nil:
		l.Refund(granted)
		return 0, false, nil
	}
	return granted, true, nil
}

// Charge implements [throttle.Limiter]. The bytes are counted even if that exceeds the plan.
func (l *Limiter) Charge(n int) {
	if n <= 0 || l.unmade() {
		return
	}
	l.mu.Lock()
	defer l.unlock()
	l.failed = false
	_ = l.account.charge(int64(n)) // the next update counts them, and a failure shows in the next Take
}

// Refund implements [throttle.Limiter]. It takes back at most what this limiter has granted in the present period.
func (l *Limiter) Refund(n int) {
	if n <= 0 || l.unmade() {
		return
	}
	l.mu.Lock()
	defer l.unlock()
	l.after.Refund(int(min(int64(n), l.account.seen.Used-l.account.seen.Size)))
	_ = l.account.refund(int64(n)) // a failure shows in the next Take
}

// Chunk implements [throttle.Limiter]. It shrinks towards the end of the volume, so that a reader stops there too.
func (l *Limiter) Chunk() int {
	if l.unmade() {
		return callsize.MaxChunk
	}
	left := l.left.Load()
	if l.after != nil {
		left = max(left, int64(l.after.Chunk()))
	}
	return int(min(max(left, 1), callsize.MaxChunk))
}

// A Usage is the state of a quota.
type Usage struct {
	// Used includes the leases that other limiters hold. Readers and [WithRateAfter] can take it above Allowed.
	Used, Allowed int64
	// Resets is in the zone of the plan.
	Resets time.Time
	// Plan is that of the file. It is unset if only an earlier release has stored there.
	Plan Plan
}

// Usage returns the state of the present period. It makes a deleted file again, and fails after Close. A nil
// or zero Limiter is allowed the largest int64, and has no time of reset.
func (l *Limiter) Usage() (u Usage, err error) {
	if l.unmade() {
		return Usage{Allowed: facts.Unlimited}, nil
	}
	a := &l.account
	err = l.retryAWhile(func() error {
		err := a.update(nil)
		u = Usage{Used: max(0, a.seen.Used-a.held), Allowed: a.seen.Size, Resets: a.resets(), Plan: a.seen.plan}
		return err
	})
	switch {
	case err != nil:
		return Usage{}, fmt.Errorf("quota: %w", err)
	case u.Plan.IsZero() && !time.Now().Before(u.Resets):
		return Usage{Allowed: u.Allowed}, nil // without a plan, the end of the present period is not known
	}
	return u, nil
}

// SetUsed corrects the count of the present period, such as to what the provider shows. Every limiter of the file follows
// within two seconds. What one of them moves from its lease until then is not counted.
func (l *Limiter) SetUsed(n int64) error {
	if l.unmade() {
		return fmt.Errorf("quota: %w", queue.ErrNotMade)
	}
	if n < 0 {
		return fmt.Errorf("quota: the count %d is negative; give the bytes that are used, or 0", n)
	}
	if err := l.retryAWhile(func() error { return l.account.setUsed(n) }); err != nil {
		return fmt.Errorf("quota: %w", err)
	}
	return nil
}

// Close gives the lease back, and ends waiting and future calls of Take with an error that wraps fs.ErrClosed. A second
// call does nothing.
func (l *Limiter) Close() error {
	if l.unmade() {
		return nil
	}
	a := &l.account
	err := l.retryAWhile(func() error {
		err := a.release()
		if !isLocked(err) {
			a.close()
		}
		return err
	})
	l.mu.Lock()
	defer l.unlock()
	a.close()
	l.alarm.Stop()
	if err != nil && !errors.Is(err, fs.ErrClosed) {
		return fmt.Errorf("quota: %w", err)
	}
	return nil
}
