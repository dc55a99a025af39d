package limit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/quota"
)

// A volume is a quota whose state is reported.
type volume struct {
	*quota.Limiter
	counts string // up, down or both
	waits  bool   // callers wait once it is spent
	then   string // what happens then, or "" if an error says that

	callers atomic.Int64 // in Take
	used    atomic.Bool  // since the last report
	// refused is set by a refusal. The count may not show one, since a caller gives back what is too little to use.
	refused atomic.Bool
	spent   atomic.Bool // at the last report

	mu           sync.Mutex
	warnedPeriod time.Time   // the end of the period in which 90% was reported
	spentAt      quota.Usage // when it was reported as spent; zero if it is not
	trouble      string      // the last error that was reported
}

// Take implements throttle.Limiter.
func (v *volume) Take(ctx context.Context, n int) (int, error) {
	v.callers.Add(1)
	defer v.callers.Add(-1)
	granted, err := v.Limiter.Take(ctx, n)
	v.used.Store(true)
	if errors.Is(err, quota.ErrSpent) {
		v.refused.Store(true)
	}
	return granted, err
}

// Unwrap lets streams see what is left.
func (v *volume) Unwrap() throttle.Limiter { return v.Limiter }

// watch reports for as long as the program runs. It does not read the file while the job is idle.
func (v *volume) watch() {
	for range time.Tick(pollEvery) {
		if v.used.Swap(false) || v.callers.Load() > 0 {
			v.report()
		}
	}
}

// report prints a line when 90% of a period's volume is used, when all of it is, when there is more after that, and when
// another process keeps the file locked.
func (v *volume) report() {
	v.mu.Lock()
	defer v.mu.Unlock()
	u, err := v.Usage()
	if err != nil {
		// Any error but a lock ends Take at once, and is reported there.
		if v.callers.Load() > 0 && strings.Contains(err.Error(), " is locked by ") && err.Error() != v.trouble {
			v.trouble = err.Error()
			console.Warn(fmt.Errorf("waiting for the %w", err))
		}
		return
	}
	v.trouble = ""
	v.spent.Store(u.Used >= u.Allowed)
	nearly := u.Used >= u.Allowed-u.Allowed/10
	switch was := v.spentAt; {
	case was.Allowed == 0 || u.Used >= u.Allowed:
	case was.Resets.Before(time.Now()):
		console.Say("throttle: the quota has reset")
		v.spentAt = quota.Usage{}
	case u.Allowed != was.Allowed || !nearly:
		console.Say("throttle: the quota was changed: " + describeUsage(u))
		v.spentAt = quota.Usage{}
	}
	switch refused := v.refused.Swap(false); {
	case v.spentAt.Resets.Equal(u.Resets): // already reported in this period
	case refused || u.Used >= u.Allowed:
		v.spentAt = u
		if v.then != "" {
			console.Warn(fmt.Errorf("the quota of %s is spent; %s until it resets at %s", describeSize(u.Allowed), v.then, describeTime(u.Resets)))
		}
	case nearly && !v.warnedPeriod.Equal(u.Resets):
		v.warnedPeriod = u.Resets
		console.Warn(fmt.Errorf("90%% of the quota is used: %s", describeUsage(u)))
	}
}

// leave gives the lease back, unless that takes until ctx ends.
func (v *volume) leave(ctx context.Context) {
	left := make(chan struct{})
	go func() {
		defer close(left)
		v.report() // a short job may end between two reports
		_ = v.Close()
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
}

// holdsUp reports whether callers have to wait for the reset.
func (v *volume) holdsUp() bool { return v.waits && v.spent.Load() }

func describeTime(t time.Time) string { return t.Format("2006-01-02 15:04 MST") }

func describeUsage(u quota.Usage) string {
	return fmt.Sprintf("%s of %s used, %s left, resets at %s",
		describeSize(u.Used), describeSize(u.Allowed), describeSize(max(0, u.Allowed-u.Used)), describeTime(u.Resets))
}
