package limit

import (
	"context"
	"errors"
	"fmt"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/local"
)

// sharePath returns the file of a direction's total.
func sharePath(path, direction string) string {
	if direction == down && path != "" {
		return path + ".down"
	}
	return path
}

// openShare returns a member that follows the others until it is given a rate.
func openShare(path string, opts ...local.Option) (*local.Limiter, error) {
	member, err := local.Open(path, throttle.Unlimited, opts...)
	if err != nil {
		return nil, fmt.Errorf("--share: %w", errors.Unwrap(err))
	}
	return member, nil
}

func (f *Flags) joinShare(direction string) (*sharedLimit, error) {
	if !f.flags.Changed("share") {
		return nil, errors.New("--weight is for a limit that is shared with --share FILE")
	}
	if f.CountsLines {
		return nil, errors.New("--share counts bytes, and -l counts lines; give --share to a second throttle in the pipeline")
	}
	path, opts := sharePath(f.share, direction), []local.Option{local.WithWeight(f.weight)}
	if f.Name != "" {
		opts = append(opts, local.WithName(f.Name))
	}
	member, err := openShare(path, opts...)
	if err != nil {
		return nil, err
	}
	return &sharedLimit{
		limiter: member, name: path, title: fmt.Sprintf("the shared limit %q", path),
		announce: member.Announce, leave: func(context.Context) error { return member.Close() },
		inspect: func() (sharedState, error) {
			state, err := member.Inspect(context.Background())
			if state.Rate > 0 {
				f.announcer.show(direction+" for all jobs", state.Rate, state.Paused)
			}
			return state, err
		},
	}, nil
}
