package limit

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/quota"
)

// changeQuota applies --quota and --used, and returns the state that results.
func (m *SetMode) changeQuota() (*quotaReport, error) {
	var plan quota.Plan
	var used int64
	var err error
	if m.flags.Changed("quota") {
		if plan, err = parseQuotaPlan(m.plan); err != nil {
			return nil, err
		}
	}
	if m.flags.Changed("used") {
		if used, err = units.ParseCount(m.used); err != nil {
			return nil, fmt.Errorf("--used: %w", err)
		}
	}
	_, missing := os.Stat(m.quotaFile)
	lim, err := openQuota(m.quotaFile, plan)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lim.Close() }()
	if missing != nil {
		console.Warn(fmt.Errorf("%s is a new file, which no job uses yet; check its spelling, unless they have yet to start", m.quotaFile))
	}
	if m.flags.Changed("used") {
		before, err := lim.Usage()
		if err = cmp.Or(err, lim.SetUsed(used)); err != nil {
			return nil, fmt.Errorf("--used: %w", errors.Unwrap(err))
		}
		console.Say("throttle: the count was " + describeSize(before.Used)) // so that a mistake can be undone
	}
	u, err := lim.Usage()
	return &quotaReport{Used: u.Used, Allowed: u.Allowed, Left: max(0, u.Allowed-u.Used), Resets: u.Resets, Plan: u.Plan.String()}, err
}
