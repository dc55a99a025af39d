package quota

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

// slowBurst is how much of the rate after the quota a file saves up, as a bucket does.
const slowBurst = 50 * time.Millisecond

// A record is what a quota's file holds. Its methods are arithmetic, and take the time as an argument.
type record struct {
	plan Plan // unset in a file of version 1, which has only the size
	fields
}

// fields is stored as it stands, so a change to it needs a new version. docs/quota.md describes it.
type fields struct {
	Size    int64
	Revised stamp // when the plan was set
	count
}

// A count is the bytes of the present period. First and End are in Unix seconds.
type count struct {
	First int64 // a time at or near its start
	tally
	Added     int64 // Used without what was given back, so it never falls within an epoch
	Epoch     stamp // changes when Used starts afresh, which ends every lease
	Corrected stamp // when SetUsed was last called
	// The bytes beyond the plan are paid for at the lower rate until SlowUntil. The last were booked at SlowAt. Both are in
	// Unix nanoseconds.
	SlowAt, SlowUntil int64

	// These are the periods that the clock last left forwards and backwards. It may have been wrong, and return to them.
	Earlier, Later tally
	FromLater      int64 // 1 if Used goes on from Later.Used, and otherwise 0
}

// A tally is the bytes of the period with an end.
type tally struct{ End, Used int64 }

// A stamp is a time in Unix nanoseconds that rises even if the clock does not.
type stamp int64

func (s *stamp) renew(now time.Time) { *s = max(*s+1, stamp(now.UnixNano())) }

func (r *record) endAt(seconds int64) int64 { return r.plan.end(time.Unix(seconds, 0)).Unix() }

// advance moves to the period that now is in.
//
// A clock that goes back keeps the count, and periods then follow that clock. The file cannot tell whether the clock is
// wrong now or was wrong before, so it remembers both periods, and neither is refilled if the clock returns to it.
func (r *record) advance(now time.Time) {
	if setBack := r.SlowAt - now.UnixNano(); setBack > 0 {
		r.SlowAt, r.SlowUntil = now.UnixNano(), max(0, r.SlowUntil-setBack)
	}
	end, own := r.endAt(now.Unix()), r.endAt(r.First)
	// Processes may differ in their local time zone. If the earlier of their ends applied, they would take turns to reset.
	r.End = max(r.End, own)
	back, left := end < own, r.tally
	if !back && now.Unix() < r.End {
		return
	}
	fromLater := r.FromLater != 0
	r.FromLater = 0
	switch {
	case back && end == r.Earlier.End:
		r.Used, r.Later = amount.Sum(r.Earlier.Used, left.Used), left
	case back:
		if r.FromLater = 1; !fromLater {
			r.Later = left
		}
	case end != r.Later.End:
		r.Used, r.Earlier = 0, left
	case fromLater:
		r.Earlier = left
	default:
		r.Used, r.Earlier = r.Later.Used, left
	}
	r.First, r.End = now.Unix(), end
	r.newEpoch(now)
}

func (r *record) newEpoch(now time.Time) {
	r.Added, r.SlowUntil = r.Used, 0
	r.Epoch.renew(now)
}

// setPlan keeps the count, and reports whether the plan is a new one. If its periods differ, the present one lasts until
// its next reset.
func (r *record) setPlan(plan Plan, now time.Time) bool {
	old := r.plan
	if plan = plan.dated(old, now); plan.String() == old.String() {
		return false
	}
	r.plan, r.Size = plan, plan.size
	r.Revised.renew(now)
	if old.calendar() != plan.calendar() {
		r.followPlan(now)
	}
	return true
}

// followPlan makes the count one of the periods of a new plan. If the old period has ended, its bytes still count if its
// last second is in the present period of that plan.
func (r *record) followPlan(now time.Time) {
	r.First = min(now.Unix(), r.End-1)
	r.End, r.Earlier, r.Later, r.FromLater = r.endAt(r.First), tally{}, tally{}, 0
}

func (r *record) setUsed(n int64, now time.Time) {
	r.Used = n
	r.Corrected.renew(now)
	r.newEpoch(now)
}

// add counts n bytes. Those beyond the plan are booked at slowRate if that is positive, which may have saved up for saved.
func (r *record) add(n int64, now time.Time, slowRate int64, saved time.Duration) {
	r.Used, r.Added = amount.Sum(r.Used, n), amount.Sum(r.Added, n)
	if beyond := min(n, r.Used-r.Size); beyond > 0 && slowRate > 0 {
		r.SlowAt = now.UnixNano()
		r.SlowUntil = amount.Sum(max(r.SlowUntil, now.Add(-saved).UnixNano(), 0), int64(amount.Of(beyond).Time(slowRate)))
	}
}

// subtract undoes add.
func (r *record) subtract(n, slowRate int64) {
	if beyond := min(n, r.Used-r.Size); beyond > 0 && slowRate > 0 {
		r.SlowUntil = max(0, r.SlowUntil-int64(amount.Of(beyond).Time(slowRate)))
	}
	r.Used = max(0, r.Used-n)
}

func (r *record) left() int64 { return max(0, r.Size-r.Used) }

// keepNewer mends r if it is older than what a limiter has seen in the same file, as when a backup was put back. Both have
// been advanced to now.
func (r *record) keepNewer(seen record, now time.Time) {
	if seen.Revised > r.Revised {
		r.setPlan(seen.plan, now)
		r.Revised = seen.Revised
	}
	switch {
	case seen.Corrected > r.Corrected && r.Epoch < seen.Corrected:
		r.count = seen.count
	case seen.Corrected < r.Corrected, seen.End != r.End, seen.plan.calendar() != r.plan.calendar():
	case seen.Epoch == r.Epoch && seen.Added > r.Added, seen.Epoch != r.Epoch && seen.Used > r.Used:
		seen.Used = max(seen.Used, r.Used)
		r.count = seen.count
	}
}
