package limit

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
)

// ForStreams returns the limiters that the bytes of each direction have to pass.
func (t Totals) ForStreams() (up, down throttle.Limiter) {
	up, down = t.Up, t.Down
	if t.nice != nil {
		up, down = throttle.Chain(t.nice.up, up), throttle.Chain(t.nice.down, down)
	}
	return recording{facts.Of(up), t.refusal}, recording{facts.Of(down), t.refusal}
}

// Refusal returns the first error with which a limit has cut a stream, as a spent quota or a damaged file does, or nil.
func (t Totals) Refusal() error {
	if err := t.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// A recording limiter keeps its first refusal.
type recording struct {
	facts.Link
	first *atomic.Pointer[error]
}

func (r recording) Take(ctx context.Context, n int) (int, error) {
	granted, err := r.Link.Take(ctx, n)
	if err != nil && ctx.Err() == nil && !errors.Is(err, fs.ErrClosed) { // the limiters are closed when the proxy stops
		refusal := err // a copy, so that only a refusal allocates
		r.first.CompareAndSwap(nil, &refusal)
	}
	return granted, err
}
