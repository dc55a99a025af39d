package limit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/local"
)

const shareUsage = "share the limit with the processes that name this `file`; copies and what the clients of proxies " +
	"send have one total, and what those receive another"

// sharePath returns the file of a direction's total.
func sharePath(path, direction string) string {
	if direction == "down" && path != "" {
		return path + ".down"
	}
	return path
}

func openShare(path string, rate throttle.Rate, opts ...local.Option) (*local.Limiter, error) {
	member, err := local.Open(path, rate, opts...)
	if err != nil {
		return nil, fmt.Errorf("--share: %w", errors.Unwrap(err))
	}
	return member, nil
}

func (f *Flags) newMember(rate throttle.Rate, direction string) (Limiter, error) {
	if !f.flags.Changed("share") {
		return nil, errors.New("--weight is for a limit that is shared with --share FILE")
	}
	path, opts := sharePath(f.share, direction), []local.Option{local.WithWeight(f.weight)}
	if f.Name != "" {
		opts = append(opts, local.WithName(f.Name))
	}
	member, err := openShare(path, rate, opts...)
	if err != nil {
		return nil, err
	}
	watch := f.newWatch(fmt.Sprintf("the shared limit %q", path))
	if member.Rate() == throttle.Unlimited && !watch.ownLimit {
		watch.warnOnce(nothingLimited)
	}
	go f.watchMember(member, direction, watch)
	return newNode(member, path, func(context.Context) error { return member.Close() }), nil
}

// watchMember announces the rate of all members for as long as the program runs, and warns once if their limits differ.
// It leaves the file alone while the member is idle.
func (f *Flags) watchMember(member *local.Limiter, direction string, watch *sharedWatch) {
	for range time.Tick(inspectEvery) {
		var state local.Snapshot
		if watch.inUse(member.Stats()) {
			state, _ = member.Inspect(context.Background()) // Take reports a failure
		}
		if state.Rate > 0 {
			f.announcer.show(direction+" for all nodes", state.Rate, state.Paused)
		}
		if state.Rate == throttle.Unlimited && !state.Overridden && !watch.ownLimit {
			watch.warnOnce(nothingLimited)
		}
		watch.compare(state.Rate, state.HighestConfigured)
	}
}
