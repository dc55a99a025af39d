package fair

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

var errPanicked = errors.New("fair: the function that makes the limiter of a key panicked")

// An entry is the limiter of one key. Each use puts it back on its owner's list of kept entries, if it has left that.
type entry[K comparable] struct {
	owner    *Keyed[K]
	making   sync.WaitGroup   // until newLimiter has ended
	original throttle.Limiter // what newLimiter returned
	lim      facts.Known      // the same, but never nil
	path     *facts.FastPath
	err      error
	made     time.Time

	ready, failed atomic.Bool // how newLimiter ended; neither is set while it runs
	kept, deleted atomic.Bool
	used          atomic.Bool  // since rested last looked
	idleSince     atomic.Int64 // the time after made at which it last saw that
}

func (e *entry[K]) init(key K) {
	e.made, e.lim, e.path, e.err = time.Now(), facts.Of[throttle.Limiter](nil), facts.ClosedPath, errPanicked
	defer e.making.Done()
	defer func() { e.failed.Store(e.err != nil) }()
	lim, err := e.owner.newLimiter(key)
	if err != nil {
		e.err = fmt.Errorf("fair: making the limiter of a key: %w", err)
		return
	}
	e.original, e.lim, e.err = lim, facts.Of(lim), nil
	e.path = e.lim.FastPath().While(&e.kept) // the fast path would skip Take, and so the call of keep
	e.watchChanges()
	e.ready.Store(true)
}

// rested reports whether a new limiter for the key would grant no more than this one. Members that are older than the
// key are shared with others and stay, so they do not count.
func (e *entry[K]) rested() bool {
	age := time.Since(e.made)
	if e.used.Swap(false) { // noting the time of each use would cost a reading of the clock
		e.idleSince.Store(int64(age))
	}
	idle := age - time.Duration(e.idleSince.Load())
	return e.lim.Walk(func(m facts.Member) bool { return m.MadeBefore(e.made) || m.Rested(idle) })
}

// watchChanges has the key's own members report what a user does to them. They then refer to e, so whoever holds one of
// them also keeps e from being collected.
func (e *entry[K]) watchChanges() {
	e.lim.Walk(func(m facts.Member) bool {
		if !m.MadeBefore(e.made) {
			m.OnChange(e.changed)
		}
		return true
	})
}

func (e *entry[K]) changed(c facts.Change) {
	if c == facts.Reconfigured {
		e.owner.pin(e)
	}
	e.keep()
}

// keep has the owner hold a strong reference to e, so that it is not collected.
func (e *entry[K]) keep() {
	if !e.kept.Load() && e.kept.CompareAndSwap(false, true) {
		e.owner.push(e)
	}
}

// use is keep after a call of the limiter.
func (e *entry[K]) use() {
	if !e.used.Load() {
		e.used.Store(true)
	}
	e.keep()
}

func (e *entry[K]) Take(ctx context.Context, n int) (int, error) {
	if e.err != nil {
		return 0, e.err
	}
	defer e.use()
	return e.lim.Take(ctx, n)
}

func (e *entry[K]) Charge(n int) {
	e.lim.Charge(n)
	e.use()
}

func (e *entry[K]) Refund(n int) { e.lim.Refund(n) }
func (e *entry[K]) Chunk() int   { return e.lim.Chunk() }

func (e *entry[K]) State() facts.State              { return e.lim.State() }
func (e *entry[K]) FastPath() *facts.FastPath       { return e.path }
func (e *entry[K]) Memory() *callsize.Memory        { return e.lim.Memory() }
func (e *entry[K]) RestoreOverflow(d time.Duration) { e.lim.RestoreOverflow(d) }

func (e *entry[K]) Walk(visit func(facts.Member) bool) bool { return e.lim.Walk(visit) }

func (e *entry[K]) Reclaim(n int) bool {
	defer e.use()
	return e.lim.Reclaim(n)
}
