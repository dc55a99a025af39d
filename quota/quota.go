// Package quota limits how many bytes may move in each hour, day, week or month, and keeps the count in a file.
//
// Any number of processes may open the same file. A limiter counts a lease of bytes there, and waits for the disk, before it
// grants them. So writers never exceed the plan, even across a power cut, and a crash wastes only that lease: at most 1% of
// the plan and at most 64 MB. A reader reads before it pays, and so can exceed the plan by one read.
//
// A quota sets no rate. For one, put it last in a [throttle.Chain].
package quota

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/statefile"
)

// ErrSpent is wrapped by the error of a limiter with [WithRefusal] whose volume is spent.
var ErrSpent = errors.New("quota: the volume is spent")

// idleTime is how long a limiter that is not used keeps its lease, at least.
const idleTime = 2 * time.Second

// A Limiter is a volume quota, made by [Open]. It is safe for concurrent use. It holds no descriptor and no goroutine, and
// gives its lease back a few seconds after its last use, so only a program that is about to end has to close it. A nil or
// zero Limiter limits nothing.
type Limiter struct {
	own
	settings
	left atomic.Int64 // the account's, for reading without the mutex

	mu      sync.Mutex
	account account
	beyond  int64         // bytes that after has granted, and so takes back in a refund
	changed chan struct{} // closed when bytes may have become free; nil if nobody waits
	idle    *time.Timer   // nil unless a lease is held
	used    bool          // since that timer was set
}

// Open returns a limiter that counts in the file at path. If there is no such file, it creates one that only this user can
// open. A file of another kind or of a newer version, or a damaged one, is an error and stays as it is.
//
// Once the volume is spent, callers wait for the reset, unless an option says otherwise. If the file was last used with
// another plan, its count stays until the period of its first byte has ended by both plans. Each limiter keeps to
// the size of its own plan.
func Open(path string, plan Plan, opts ...Option) (*Limiter, error) {
	l := &Limiter{account: account{plan: plan}}
	l.own = facts.OwnedBy(l, provider{facts.Outside(l), l})
	err := l.apply(opts)
	if err == nil && plan.IsZero() {
		err = errors.New(`the plan is unset; make one with Parse, such as from "500GB/month"`)
	}
	if err == nil {
		l.account.file, err = statefile.LedgerFormat.Open(path, 0o600, (*statefile.Ledger).Init)
	}
	if err == nil {
		err = l.account.file.Use(func(file *statefile.Ledger) { file.SetAllowed(plan.size) })
	}
	if err != nil {
		return nil, fmt.Errorf("quota: %w", err)
	}
	if _, err := l.Usage(); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Limiter) unmade() bool { return l == nil || l.account.plan.IsZero() }

// unlock publishes what is left, sees to it that a lease is given back in time, and frees the mutex.
func (l *Limiter) unlock() {
	l.left.Store(l.account.left())
	if l.account.held > 0 && l.idle == nil {
		l.idle, l.used = clock.AfterFunc(idleTime, l.giveBackIfIdle), false
	}
	l.mu.Unlock()
}

func (l *Limiter) giveBackIfIdle() {
	l.mu.Lock()
	defer l.unlock()
	l.idle = nil
	if !l.used {
		_ = l.account.giveBack(clock.Now(), 0) // a failure shows in the next Take
		l.account.lastLease = 0
	}
}

// Take implements [throttle.Limiter]. It fails if the bytes cannot be recorded, as on a full disk, and after Close.
func (l *Limiter) Take(ctx context.Context, n int) (int, error) {
	if l.unmade() {
		return facts.NoLimit{}.Take(ctx, n)
	}
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		granted, spent, err := l.tryTake(max(n, 0))
		switch {
		case err != nil:
			return 0, fmt.Errorf("quota: %w", err)
		case spent == nil:
			return granted, nil
		case l.refuses:
			return 0, fmt.Errorf("%w: %v resets at %s", ErrSpent, l.account.plan, spent.resets.Format("2006-01-02 15:04 MST"))
		case l.after != nil:
			return l.takeBeyond(ctx, n)
		}
		spent.await(ctx, pause)
	}
}

// tryTake grants up to n bytes, or returns why it cannot. A Take of nothing succeeds unless the plan is overdrawn, so that
// a stream of exactly the plan's size can read its end.
func (l *Limiter) tryTake(n int) (granted int, spent *shortage, err error) {
	l.mu.Lock()
	defer l.unlock()
	a, now := &l.account, clock.Now()
	if n > 0 {
		l.used = true
		if got, err := a.grant(now, int64(n)); got > 0 || err != nil {
			return int(got), nil, err
		}
	} else if overdrawn, err := a.overdrawn(now); !overdrawn {
		return 0, nil, err
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return 0, &shortage{a.resets(), l.changed}, nil
}

// takeBeyond grants at the lower rate. Those bytes are counted too, but need not wait for the disk.
func (l *Limiter) takeBeyond(ctx context.Context, n int) (int, error) {
	granted, err := l.after.Take(ctx, n)
	if granted == 0 {
		return 0, err
	}
	l.mu.Lock()
	defer l.unlock()
	if _, err := l.account.charge(clock.Now(), int64(granted)); err != nil {
		return 0, fmt.Errorf("quota: %w", err)
	}
	l.beyond += int64(granted)
	return granted, nil
}

// Charge implements [throttle.Limiter]. The bytes are counted even if that exceeds the plan.
func (l *Limiter) Charge(n int) {
	if n <= 0 || l.unmade() {
		return
	}
	l.mu.Lock()
	defer l.unlock()
	beyond, _ := l.account.charge(clock.Now(), int64(n)) // a failure shows in the next Take
	l.after.Charge(int(beyond))
}

// Refund implements [throttle.Limiter]. It takes back at most what this limiter has granted in the present period.
func (l *Limiter) Refund(n int) {
	if n <= 0 || l.unmade() {
		return
	}
	l.mu.Lock()
	defer l.unlock()
	_ = l.account.refund(clock.Now(), int64(n)) // a failure shows in the next Take
	beyond := min(int64(n), l.beyond)
	l.beyond -= beyond
	l.after.Refund(int(beyond))
	l.wake()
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
}

// Usage returns the state of the present period. It makes a deleted file again, and fails after Close. A nil
// or zero Limiter is allowed the largest int64, and has no time of reset.
func (l *Limiter) Usage() (Usage, error) {
	if l.unmade() {
		return Usage{Allowed: facts.Unlimited}, nil
	}
	l.mu.Lock()
	defer l.unlock()
	a := &l.account
	if err := a.look(clock.Now()); err != nil {
		return Usage{}, fmt.Errorf("quota: %w", err)
	}
	if a.left() > 0 {
		l.wake() // a waiting caller may not look for minutes
	}
	return Usage{Used: max(0, a.period.Used-a.held), Allowed: a.plan.size, Resets: a.resets()}, nil
}

// Close gives the lease back, and ends waiting and future calls of Take with an error that wraps fs.ErrClosed. A second
// call does nothing.
func (l *Limiter) Close() error {
	if l.unmade() {
		return nil
	}
	l.mu.Lock()
	defer l.unlock()
	if l.account.file == nil {
		return nil
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.wake()
	if l.after != nil {
		_ = l.after.SetRate(throttle.Unlimited) // its waiters then find the limiter closed
	}
	if err := l.account.close(clock.Now()); err != nil {
		return fmt.Errorf("quota: %w", err)
	}
	return nil
}
