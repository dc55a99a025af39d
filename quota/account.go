package quota

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/statefile"
)

const (
	// A lease is what a crash wastes, so it is at most maxLease and at most 1/leasePart of the plan.
	maxLease  = 64_000_000
	leasePart = 100
	// The first lease is small, and each is twice the last, so that a short job holds little.
	firstLease = 1 << 20
	// A lease is at most 1/lastPart of what is left, so that one limiter is not refused while another holds much.
	lastPart = 8
)

var errNoPlan = errors.New("the file is from an earlier release, which stored no plan; give the plan once")

// An account takes bytes from the file in leases. It is not safe for concurrent use, and never waits for the file's lock.
type account struct {
	file     file
	slowRate int64 // of WithRateAfter, or zero
	closed   bool

	seen      record // as of the last update
	held      int64  // counted in the file and not yet granted
	granted   int64  // in this epoch, and so the most that can be refunded
	owed      int64  // charged, and not yet counted because the file was locked
	lastLease int64
}

// update brings the account and the file up to date with each other and with the clock, and then calls change, if any. On
// error the account stays as it was.
func (a *account) update(change func(r *record, now time.Time)) error {
	if a.closed {
		return statefile.ErrClosed
	}
	before := *a
	r, err := a.file.update(a.seen, func(r *record) {
		if !r.plan.IsZero() {
			now := time.Now() // read under the lock, so that no process has stored a later time
			if a.settle(r, now); change != nil {
				change(r, now)
			}
		}
	})
	if err == nil && r.plan.IsZero() && change != nil {
		err = fmt.Errorf("%s: %w", a.file.path, errNoPlan)
	}
	if err != nil {
		*a = before
		return err
	}
	a.seen = r
	return nil
}

// open reads the file for the first time, and stores plan there unless that is unset.
func (a *account) open(plan Plan) error {
	if plan.IsZero() {
		return a.update(nil)
	}
	a.seen.plan, a.seen.Size = plan.dated(Plan{}, time.Now()), plan.size // for a file that is new, or of version 1
	a.seen.Revised.renew(time.Now())
	changed := false
	r, err := a.file.update(a.seen, func(r *record) {
		now := time.Now()
		changed = r.setPlan(plan, now)
		r.advance(now)
	})
	if err != nil {
		return err
	}
	if a.seen = r; changed {
		return a.file.sync()
	}
	return nil
}

func (a *account) setUsed(n int64) error {
	err := a.update(func(r *record, now time.Time) {
		r.setUsed(n, now)
		a.held, a.granted = 0, 0
	})
	if err != nil {
		return err
	}
	return a.file.sync()
}

func (a *account) close() { a.closed, a.held, a.granted = true, 0, 0 }

func (a *account) settle(r *record, now time.Time) {
	r.advance(now)
	if seen := a.seen; !seen.plan.IsZero() {
		seen.advance(now)
		r.keepNewer(seen, now)
	}
	if r.Epoch != a.seen.Epoch {
		a.held, a.granted = 0, 0
	}
	r.add(a.owed, now, a.slowRate, slowBurst)
	a.granted, a.owed = amount.Sum(a.granted, a.owed), 0
	a.giveBack(r, min(a.held-(r.Used-r.Size), largestLease(r))) // bytes beyond the plan cannot be granted
}

func largestLease(r *record) int64 { return max(1, min(maxLease, r.Size/leasePart)) }

// giveBack returns all but keep bytes of the lease to r.
func (a *account) giveBack(r *record, keep int64) {
	if n := a.held - max(0, keep); n > 0 {
		r.subtract(n, a.slowRate)
		a.held -= n
	}
}

// release gives the whole lease back.
func (a *account) release() error {
	a.lastLease = 0
	if a.seen.plan.IsZero() {
		return nil
	}
	return a.update(func(r *record, _ time.Time) { a.giveBack(r, 0) })
}

// expire drops a lease whose period has ended. Its bytes were counted there, and must not be spent in the next.
func (a *account) expire() {
	if time.Now().Unix() >= a.seen.End {
		a.held, a.granted = 0, 0
	}
}

// grant returns up to n bytes, or zero if the plan is spent. They are on the disk before it returns.
func (a *account) grant(n int64) (int64, error) {
	if a.expire(); a.held == 0 {
		if err := a.lease(n); err != nil {
			return 0, err
		}
	}
	n = min(n, a.held)
	a.held, a.granted = a.held-n, a.granted+n
	return n, nil
}

func (a *account) lease(need int64) error {
	err := a.update(func(r *record, now time.Time) {
		usual := min(max(firstLease, 2*a.lastLease), r.left()/lastPart)
		a.held = min(max(usual, need), largestLease(r), r.left())
		a.lastLease = a.held
		r.add(a.held, now, 0, 0)
	})
	if err != nil || a.held == 0 {
		return err
	}
	if err := a.file.sync(); err != nil {
		_ = a.release()
		a.held = 0
		return fmt.Errorf("cannot record the bytes, so none are granted: %w", err)
	}
	return nil
}

// book counts n bytes that the limiter's own bucket has granted at the lower rate. They need not wait for the disk. It
// returns when they may go, which is later only if other limiters use that rate too.
func (a *account) book(n int64) (due time.Time, err error) {
	err = a.update(func(r *record, now time.Time) {
		r.add(n, now, a.slowRate, max(slowBurst, amount.Of(n).Time(max(1, a.slowRate))))
		a.granted = amount.Sum(a.granted, n)
	})
	return time.Unix(0, a.seen.SlowUntil), err
}

// charge counts n bytes that have moved, also beyond the plan.
func (a *account) charge(n int64) error {
	a.expire()
	fromLease := min(n, a.held)
	a.held, a.granted, a.owed = a.held-fromLease, a.granted+fromLease, amount.Sum(a.owed, n-fromLease)
	if a.owed == 0 {
		return nil
	}
	return a.update(nil)
}

// refund takes back up to n of the bytes that were granted in this epoch.
func (a *account) refund(n int64) error {
	a.expire()
	n = min(n, a.granted)
	a.held, a.granted = a.held+n, a.granted-n
	if a.held <= largestLease(&a.seen) && a.seen.Used <= a.seen.Size {
		return nil
	}
	return a.update(nil)
}

// left returns how many bytes the account could grant, as far as it last saw.
func (a *account) left() int64 { return a.held + a.seen.left() }

// overdrawn reports whether more than the plan has been counted, as far as it last saw.
func (a *account) overdrawn() bool { return a.held == 0 && a.seen.Used > a.seen.Size }

func (a *account) resets() time.Time {
	return time.Unix(a.seen.End, 0).In(cmp.Or(a.seen.plan.zone, time.Local))
}
