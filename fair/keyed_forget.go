package fair

import (
	"runtime"
	"slices"
	"time"
	"weak"

	"github.com/throttle/throttle/internal/clock"
)

const (
	// minKept is how many keys are remembered whether or not they need to be.
	minKept = 1024
	// sweepEvery is how often keys that could not be forgotten are looked at again when nobody calls Get.
	sweepEvery = 30 * time.Second
)

// sweep looks at up to n of the oldest entries beyond minKept, and lets go of those that are rested.
func (k *Keyed[K]) sweep(n int) {
	for range n {
		old := k.pop()
		if old == nil {
			return
		}
		// A call that ends after this store keeps the entry anew, and rested sees one that ended before it.
		old.kept.Store(false)
		if !old.deleted.Load() && !old.rested() {
			old.keep()
			k.sweepLater()
		}
	}
}

// sweepLater sets the timer, unless it is set. The timer does not keep a Keyed that is no longer used in memory.
func (k *Keyed[K]) sweepLater() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.sweepIsDue {
		return
	}
	k.sweepIsDue = true
	self := weak.Make(k)
	clock.AfterFunc(sweepEvery, func() {
		if k := self.Value(); k != nil {
			k.sweepAll()
		}
	})
}

func (k *Keyed[K]) sweepAll() {
	k.mu.Lock()
	k.sweepIsDue = false
	n := len(k.kept)
	k.mu.Unlock()
	k.sweep(n)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.swept += max(0, n-len(k.kept))
	if k.swept > minKept {
		// Only a garbage collection shows which of those entries nobody holds, so prune after the next one.
		runtime.AddCleanup(new(*entry[K]), pruneIfAlive[K], weak.Make(k))
	}
}

func pruneIfAlive[K comparable](self weak.Pointer[Keyed[K]]) {
	if k := self.Value(); k != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.prune()
	}
}

// prune drops the keys whose entries have been collected. It is called with the mutex held, and so seldom that its cost
// for each Get is constant. It builds a new map and a new list, because neither shrinks.
func (k *Keyed[K]) prune() {
	live := map[K]weak.Pointer[entry[K]]{}
	for key, e := range k.entries {
		if e.Value() != nil {
			live[key] = e
		}
	}
	k.entries, k.kept = live, slices.Clone(k.kept)
	k.untilPrune, k.swept = len(live)+minKept, 0
}

func (k *Keyed[K]) push(e *entry[K]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kept = append(k.kept, e)
}

func (k *Keyed[K]) pop() (e *entry[K]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.kept) > minKept {
		e, k.kept[0], k.kept = k.kept[0], nil, k.kept[1:]
	}
	return e
}

func (k *Keyed[K]) pin(e *entry[K]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !e.deleted.Load() {
		k.pinned[e] = struct{}{}
	}
}
