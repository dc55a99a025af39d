package limit

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/quota"
)

// quotaFlags describe a volume quota.
type quotaFlags struct{ plan, file, after string }

func (q *quotaFlags) define(flags *pflag.FlagSet) {
	flags.StringVar(&q.plan, "quota", "", "the `volume` that may move in each hour, day, week or month, such as 500GB/month")
	flags.StringVar(&q.file, "quota-file", "", "the `file` that keeps the count, for all the processes that name it")
	flags.StringVar(&q.after, "after-quota", "wait", "`what` to do once it is spent: wait, fail, or go on at a rate")
}

// A volume is a quota whose state is reported.
type volume struct {
	*quota.Limiter
	waits bool   // callers wait once it is spent
	then  string // what happens then, or "" if an error says that

	// refused is set by a refusal. The count may not show one, since a caller gives back what is too little to use.
	refused atomic.Bool
	spent   atomic.Bool // at the last report

	mu                        sync.Mutex
	warnedPeriod, spentPeriod time.Time // the ends of the periods for which those lines were printed
}

// openVolume returns nil unless the flags ask for a quota. A copy ends with the error of a refusal, and a proxy goes on.
func (f *Flags) openVolume(isCopy bool) (*volume, error) {
	switch plan, file := f.flags.Changed("quota"), f.flags.Changed("quota-file"); {
	case !plan && !file && !f.flags.Changed("after-quota"):
		return nil, nil
	case !plan || !file:
		return nil, errors.New("a quota needs both --quota VOLUME, such as 500GB/month, and --quota-file FILE to keep its count")
	case f.CountsLines:
		return nil, errors.New("a quota counts bytes, and -l counts lines; give the quota to a second throttle in the pipeline")
	}
	plan, err := quota.Parse(f.quota.plan)
	if err != nil {
		return nil, fmt.Errorf("--quota: %w", errors.Unwrap(err))
	}
	v, opts, err := parseAfterQuota(f.quota.after, isCopy)
	if err != nil {
		return nil, err
	}
	if v.Limiter, err = quota.Open(f.quota.file, plan, opts...); err != nil {
		return nil, fmt.Errorf("--quota-file: %w", errors.Unwrap(err))
	}
	v.report()
	go func() {
		for range time.Tick(pollEvery) {
			v.report()
		}
	}()
	return v, nil
}

func parseAfterQuota(text string, isCopy bool) (*volume, []quota.Option, error) {
	switch strings.ToLower(units.Tidy(text)) {
	case "wait", "pause":
		return &volume{waits: true, then: "waiting"}, nil, nil
	case "fail":
		if isCopy {
			return new(volume), []quota.Option{quota.WithRefusal()}, nil
		}
		return &volume{then: "refusing all traffic"}, []quota.Option{quota.WithRefusal()}, nil
	}
	rate, err := throttle.ParseRate(text)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("--after-quota takes wait, fail or a rate: %w", errors.Unwrap(err))
	case rate == throttle.Unlimited && !strings.EqualFold(units.Tidy(text), "unlimited"):
		return nil, nil, fmt.Errorf("--after-quota %q may mean to stop or to go on; write wait, fail or unlimited", text)
	}
	return &volume{then: "going on at " + rate.String()}, []quota.Option{quota.WithRateAfter(rate)}, nil
}

// report prints a line when 90% of a period's volume is used, when all of it is, and when it has reset after that.
func (v *volume) report() {
	v.mu.Lock()
	defer v.mu.Unlock()
	u, err := v.Usage()
	if err != nil {
		return // Take reports it
	}
	v.spent.Store(u.Used >= u.Allowed)
	if !v.spentPeriod.IsZero() && !v.spentPeriod.Equal(u.Resets) && u.Used < u.Allowed {
		console.Say("throttle: the quota has reset")
		v.spentPeriod = time.Time{}
	}
	switch refused := v.refused.Swap(false); {
	case v.spentPeriod.Equal(u.Resets): // already reported in this period
	case refused || u.Used >= u.Allowed:
		v.spentPeriod = u.Resets
		if v.then != "" {
			console.Warn(fmt.Errorf("the quota of %s is spent; %s until it resets at %s", describeSize(u.Allowed), v.then, describeTime(u.Resets)))
		}
	case u.Used >= u.Allowed-u.Allowed/10 && !v.warnedPeriod.Equal(u.Resets):
		v.warnedPeriod = u.Resets
		console.Warn(fmt.Errorf("90%% of the quota is used: %s", describeUsage(u)))
	}
}

// holdsUp reports whether callers have to wait for the reset. It may be called on nil.
func (v *volume) holdsUp() bool { return v != nil && v.waits && v.spent.Load() }

func describeTime(t time.Time) string { return t.Format("2006-01-02 15:04 MST") }

func describeUsage(u quota.Usage) string {
	return fmt.Sprintf("%s of %s used, %s left, resets at %s",
		describeSize(u.Used), describeSize(u.Allowed), describeSize(max(0, u.Allowed-u.Used)), describeTime(u.Resets))
}
