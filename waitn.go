package throttle

import (
	"context"
	"reflect"
	"sync"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// WaitN waits until lim has granted n bytes, asking each time for all that is left. On error it refunds what it got.
// With n <= 0 it waits as Take does.
//
// Calls on one limiter that want more than a chunk return one after another: each keeps its place until it has all.
// Streams and smaller calls go on beside them. This needs a limiter whose rate is known; see [StateOf].
func WaitN(ctx context.Context, lim Limiter, n int) error {
	lim, n = orUnlimited(lim), max(n, 0)
	// A limiter without a rate has no lock, and neither has one that cannot be the key of a map.
	if n > lim.Chunk() && StateOf(lim).Rate != Unlimited && reflect.ValueOf(lim).Comparable() {
		lock := countCaller(lim, 1)
		defer countCaller(lim, -1)
		if err := lock.Lock(ctx); err != nil {
			return err
		}
		defer lock.Unlock()
	}
	for got := 0; ; {
		granted, err := facts.Take(ctx, lim, n-got)
		if err != nil {
			lim.Refund(got)
			return err
		}
		if got += granted; got == n {
			return nil
		}
	}
}

// largeWaits has a lock for each limiter on which a large WaitN is under way.
//
// Suppose that twenty callers each want 4 MiB of 10 MiB/s. If they shared the grants, none would return for 8 s, and
// then all would send together. With the lock, one returns every 0.4 s. It is apart from the limiter's own queue, so that
// the streams which use the same limiter are not held up meanwhile.
var largeWaits = struct {
	sync.Mutex
	locks map[Limiter]*countedLock
}{locks: map[Limiter]*countedLock{}}

type countedLock struct {
	interrupt.Mutex
	callers int
}

// countCaller returns the lock of lim, which exists only while it has callers.
func countCaller(lim Limiter, change int) *countedLock {
	largeWaits.Lock()
	defer largeWaits.Unlock()
	lock := largeWaits.locks[lim]
	if lock == nil {
		lock = new(countedLock)
		lock.Init()
		largeWaits.locks[lim] = lock
	}
	if lock.callers += change; lock.callers == 0 {
		delete(largeWaits.locks, lim)
	}
	return lock
}
