package quota

import (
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

// An account takes bytes from the file in leases. It has no lock and reads no clock.
type account struct {
	plan Plan
	file *statefile.File[statefile.Ledger] // nil once it is closed

	period    statefile.Period // as last seen
	held      int64            // counted in the file and not yet granted
	granted   int64            // in this period, and so the most that can be refunded
	lastLease int64
}

// use calls f with the ledger, unless the account is closed or the file damaged.
func (a *account) use(f func(*statefile.Ledger) error) error {
	if a.file == nil {
		return statefile.ErrClosed
	}
	return a.file.Try(f)
}

// followPath moves to the file that is at the path now. One that was deleted is made again with its count, or deleting
// it would give each later process a new quota.
func (a *account) followPath(now time.Time) error {
	if a.file == nil {
		return statefile.ErrClosed
	}
	current, err := a.file.Current(func(created *statefile.Ledger) {
		_ = a.giveBack(now, 0) // the lease does not move to the new file
		_ = a.file.Use(func(l *statefile.Ledger) { l.CopyTo(created) })
	})
	if current != a.file {
		a.file.Close()
		a.file, a.held, a.granted = current, 0, 0
	}
	return err
}

// expire drops a lease whose period has ended. Its bytes were counted there, and must not be spent in the next.
func (a *account) expire(now time.Time) {
	if !now.Before(a.period.End) {
		a.period, a.held, a.granted = statefile.Period{}, 0, 0
	}
}

// add counts the bytes that size returns, given how many the plan has left.
func (a *account) add(now time.Time, size func(left int64) int64) (added int64, err error) {
	before := a.period
	err = a.use(func(l *statefile.Ledger) (err error) {
		added, a.period, err = l.Add(now, a.plan.end, func(used int64) int64 { return size(a.plan.size - used) })
		return err
	})
	if !a.period.SameNumber(before) { // a limiter that read a later time has begun a period in which these are not counted
		a.held, a.granted = 0, 0
	}
	return added, err
}

// grant returns up to n bytes, or zero if the plan is spent. They are on the disk before it returns.
func (a *account) grant(now time.Time, n int64) (int64, error) {
	if a.expire(now); a.held == 0 {
		if err := a.lease(now, n); err != nil {
			return 0, err
		}
	}
	n = min(n, a.held)
	a.held, a.granted = a.held-n, a.granted+n
	return n, nil
}

func (a *account) lease(now time.Time, need int64) error {
	if err := a.followPath(now); err != nil {
		return err
	}
	added, err := a.add(now, func(left int64) int64 {
		usual := min(max(firstLease, 2*a.lastLease), left/lastPart)
		return min(max(usual, need), a.largestLease(), left)
	})
	if added == 0 {
		return err
	}
	a.held, a.lastLease = added, added
	if err := a.file.Sync(); err != nil {
		_ = a.giveBack(now, 0)
		return fmt.Errorf("cannot record the bytes, so none are granted: %w", err)
	}
	return nil
}

func (a *account) largestLease() int64 { return max(1, min(maxLease, a.plan.size/leasePart)) }

// charge counts n bytes that have moved, also beyond the plan. It returns how many were beyond.
func (a *account) charge(now time.Time, n int64) (beyond int64, err error) {
	a.expire(now)
	fromLease := min(n, a.held)
	a.held, a.granted = a.held-fromLease, a.granted+fromLease
	if n == fromLease {
		return 0, nil
	}
	added, err := a.add(now, func(int64) int64 { return n - fromLease })
	a.granted = amount.Sum(a.granted, added)
	within := max(0, a.plan.size-(a.period.Used-added))
	return max(0, n-fromLease-within), err
}

// refund takes back up to n of the bytes that were granted in this period.
func (a *account) refund(now time.Time, n int64) error {
	a.expire(now)
	n = min(n, a.granted)
	a.held, a.granted = a.held+n, a.granted-n
	beyond := max(0, a.period.Used-a.plan.size) // those bytes cannot be granted again
	return a.giveBack(now, min(max(0, a.held-beyond), a.largestLease()))
}

// giveBack returns all but keep bytes of the lease to the file.
func (a *account) giveBack(now time.Time, keep int64) error {
	a.expire(now)
	n := a.held - keep
	if n <= 0 {
		return nil
	}
	a.held, a.period.Used = keep, max(0, a.period.Used-n)
	return a.use(func(l *statefile.Ledger) error {
		l.Subtract(n, a.period)
		return nil
	})
}

// left returns how many bytes the account could grant, as far as it last saw.
func (a *account) left() int64 { return a.held + max(0, a.plan.size-a.period.Used) }

// look brings the period up to date, without counting anything.
func (a *account) look(now time.Time) error {
	if err := a.followPath(now); err != nil {
		return err
	}
	a.expire(now)
	_, err := a.add(now, func(int64) int64 { return 0 })
	return err
}

func (a *account) resets() time.Time { return a.period.End.In(a.plan.zone) }

// overdrawn reports whether more than the plan has been counted, and the account holds nothing.
func (a *account) overdrawn(now time.Time) (bool, error) {
	if a.expire(now); a.held > 0 {
		return false, nil
	}
	err := a.look(now)
	return err == nil && a.period.Used > a.plan.size, err
}

func (a *account) close(now time.Time) error {
	_ = a.followPath(now) // the bytes were on the disk when they were granted, so this is no failure of theirs
	err := a.giveBack(now, 0)
	a.file.Close()
	a.file, a.granted = nil, 0
	return err
}
