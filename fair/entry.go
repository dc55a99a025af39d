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

// An entry is the limiter of one key. Each use puts it back on its owner's list of kept entries, if it has left that.
type entry[K comparable] struct {
	owner       *Keyed[K]
	once, adopt sync.Once
	original    throttle.Limiter // what newLimiter returned
	lim         facts.Link       // the same, but never nil
	path        *facts.Path
	err         error
	made        time.Time

	ready, failed atomic.Bool // how newLimiter ended; neither is set while it runs
	kept, deleted atomic.Bool
}

func (e *entry[K]) init(key K) {
	e.made, e.lim, e.err = clock.Now(), facts.Of(nil), errPanicked
	defer func() { e.failed.Store(e.err != nil) }()
	lim, err := e.owner.newLimiter(key)
	if err != nil {
		e.err = fmt.Errorf("fair: making the limiter of a key: %w", err)
		return
	}
	e.original, e.lim, e.err = lim, facts.Of(lim), nil
	e.path = e.lim.Path().While(&e.kept) // the fast path would skip Take, and so the call of keep
	e.ready.Store(true)
}

func (e *entry[K]) rested() bool { return probe.Rested(e.lim.Take, e.made) }

// keep has the owner hold a strong reference to e, so that it is not collected.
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

func (e *entry[K]) State() facts.State { return e.lim.State() }
func (e *entry[K]) Path() *facts.Path  { return e.path }
func (e *entry[K]) Hold(n int) bool    { return e.lim.Hold(n) }
func (e *entry[K]) Release(n int)      { e.lim.Release(n) }

func (e *entry[K]) Reclaim(n int) bool {
	defer e.keep()
	return e.lim.Reclaim(n)
}
