package fair

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/probe"
)

var errPanicked = errors.New("fair: the function that makes the limiter of a key panicked")

// An entry is the limiter of one key, which has itself kept again whenever it is used.
type entry[K comparable] struct {
	owner       *Keyed[K]
	once, adopt sync.Once
	original    throttle.Limiter // what newLimiter returned
	lim         throttle.Limiter // the same, but never nil
	err         error
	made        time.Time

	ready, failed atomic.Bool // how newLimiter ended; neither is set while it runs
	kept, deleted atomic.Bool
}

func (e *entry[K]) init(key K) {
	e.made, e.lim, e.err = clock.Now(), throttle.Chain(), errPanicked
	defer func() { e.failed.Store(e.err != nil) }()
	lim, err := e.owner.newLimiter(key)
	if err != nil {
		e.err = fmt.Errorf("fair: making the limiter of a key: %w", err)
		return
	}
	e.original, e.lim, e.err = lim, throttle.Chain(lim), nil
	e.ready.Store(true)
}

func (e *entry[K]) rested() bool { return probe.Rested(e.lim.Take, e.made) }

func (e *entry[K]) keep() {
	if !e.kept.Load() && e.kept.CompareAndSwap(false, true) {
		e.owner.push(e)
	}
}

func (e *entry[K]) Take(ctx context.Context, n int) (int, error) {
	if e.err != nil {
		return 0, e.err
	}
	defer e.keep()
	return e.lim.Take(ctx, n)
}

func (e *entry[K]) Charge(n int) {
	e.lim.Charge(n)
	e.keep()
}

func (e *entry[K]) Refund(n int) { e.lim.Refund(n) }
func (e *entry[K]) Chunk() int   { return e.lim.Chunk() }

func (e *entry[K]) State() facts.State { return facts.Of(e.lim).State() }
