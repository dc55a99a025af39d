package limit

import (
	"context"
	"errors"
	"fmt"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
)

// openTotal returns a node for the key of a direction. Copies and uploads have the key NAME, and downloads NAME:down.
func (f *redisFlags) openTotal(direction string, opts ...cluster.Option) (*cluster.Limiter, error) {
	if direction == down {
		return f.open(":down", opts...)
	}
	return f.open("", opts...)
}

func inspectNode(node *cluster.Limiter) (sharedState, error) {
	s, err := node.Inspect(context.Background())
	return sharedState{Rate: s.Rate, HighestConfigured: s.HighestConfigured, Overridden: s.Overridden, Paused: s.Paused, Nodes: s.Nodes}, err
}

// carryOver gives total the pause or the lower rate that is stored in NAME:up, where uploads once had a total of their
// own. It returns a node for that key if it has settings or nodes, so that a change can reach those too.
func (f *redisFlags) carryOver(total *cluster.Limiter) (*cluster.Limiter, error) {
	uploads, err := f.open(":up")
	if err != nil {
		return nil, err
	}
	old, err := inspectNode(uploads)
	if err != nil || !old.Overridden && !old.Paused && old.Nodes == 0 {
		return nil, err
	}
	now, err := inspectNode(total)
	if err == nil && old.Overridden && old.Rate < throttle.Unlimited && (!now.Overridden || old.Rate < now.Rate) {
		err = total.SetRate(old.Rate)
	}
	if err == nil && old.Paused && !now.Paused {
		err = total.Pause()
	}
	return uploads, err
}

// unitField says whether the jobs on a key count bytes or lines.
const unitField = "unit"

// claimScript returns the unit of a key, and gives it one if it has none. It leaves a key that is no limit for the
// limiter to refuse, and a server that refuses writes for the limiter to report.
const claimScript = `
local key, field, unit = KEYS[1], ARGV[1], ARGV[2]
if redis.call('EXISTS', key) == 0 then
  redis.pcall('HSET', key, 'version', 1)
  redis.pcall('PEXPIRE', key, 60000)
end
if redis.pcall('HGET', key, 'version') == '1' and not redis.call('HGET', key, field) then
  redis.pcall('HSET', key, field, unit)
end
local stored = redis.pcall('HGET', key, field)
return type(stored) == 'string' and stored or unit`

var errOtherUnit = errors.New("lines and bytes cannot share a limit")

// claimUnit fails if other jobs count the key in another unit, since the same number would then be another rate.
func (f *redisFlags) claimUnit(lines bool) error {
	unit := "bytes"
	if lines {
		unit = "lines"
	}
	stored, err := f.client.Eval(context.Background(), claimScript, []string{f.name()}, unitField, unit).Text()
	if err == nil && stored != unit {
		err = fmt.Errorf("the key %q counts %s, and %w; choose another --key, or free this one with throttle set reset",
			f.name(), stored, errOtherUnit)
	}
	return err
}
