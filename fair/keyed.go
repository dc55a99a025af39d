package fair

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/throttle/throttle"
)

// A Keyed holds one limiter for each key, such as a client's address, a user or a bucket's name. It is safe for
// concurrent use and needs no closing.
//
// Beyond the latest thousand or so, a key is forgotten once nothing holds its limiter and a new one would grant no
// more than the old: its rate and weight were never set, it is not paused, its debts are paid, and a burst that it started
// with has been earned back. So memory follows the keys in use, and a client gains nothing by being forgotten. Each Get does
// a little of that work, and while more keys than that cannot be forgotten yet, a timer looks at them twice a minute. A key
// whose limiter is from outside this module, and has no Unwrap, is kept until it has been unused for ten minutes. A nil or
// zero Keyed limits nothing.
type Keyed[K comparable] struct {
	newLimiter func(K) (throttle.Limiter, error)

	mu         sync.Mutex
	entries    map[K]weak.Pointer[entry[K]]
	untilPrune int                    // calls of Get
	kept       []*entry[K]            // oldest first; all others live only as long as a user holds them
	pinned     map[*entry[K]]struct{} // those whose rate or weight was set; they stay until Delete
	sweepIsDue bool                   // a timer is set
	swept      int                    // entries that the timer let go of since the last prune
}

// NewKeyed returns an empty Keyed. It calls newLimiter when a key is first used, and again after it was forgotten.
// newLimiter must not call Get or Lookup for the key that it is making.
func NewKeyed[K comparable](newLimiter func(key K) (throttle.Limiter, error)) *Keyed[K] {
	return &Keyed[K]{newLimiter: newLimiter, entries: map[K]weak.Pointer[entry[K]]{}, pinned: map[*entry[K]]struct{}{}}
}

// Get returns the limiter of key. If that cannot be made, every Take of the result fails with the cause, and the next
// Get tries again.
func (k *Keyed[K]) Get(key K) throttle.Limiter {
	if k.unmade() {
		return throttle.Chain()
	}
	e, isNew := k.findOrAdd(key)
	if isNew {
		e.init(key)
	}
	e.making.Wait()
	e.use()
	k.sweep(2) // one more than a Get adds, so that the list shrinks again after a flood
	return e
}

// findOrAdd returns the entry of key, which is a new one if there was none or its limiter could not be made.
func (k *Keyed[K]) findOrAdd(key K) (e *entry[K], isNew bool) {
	k.mu.Lock()
	defer k.mu.Unlock() // the map panics if K is an interface and key cannot be hashed
	k.untilPrune--
	if k.untilPrune <= 0 {
		k.prune()
	}
	e = k.entries[key].Value()
	if isNew = e == nil || e.failed.Load(); isNew {
		e = &entry[K]{owner: k}
		e.making.Add(1)
		k.entries[key] = weak.Make(e)
	}
	return e, isNew
}

// find returns the entry of key, or nil.
func (k *Keyed[K]) find(key K) *entry[K] {
	if k.unmade() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.entries[key].Value()
}

// Lookup returns what newLimiter returned for key, if the key is remembered. It makes no limiter, but waits for one that
// is being made. Use it to change a rate, to pause or to read Stats, and use Get for streams. A key stays while it is
// paused, and until [Keyed.Delete] once its rate or weight has been set.
func (k *Keyed[K]) Lookup(key K) (throttle.Limiter, bool) {
	e := k.find(key)
	if e == nil {
		return nil, false
	}
	if e.making.Wait(); !e.ready.Load() {
		return nil, false
	}
	e.use()
	return e.original, true
}

// All yields the keys that are remembered, in no order, each with what [Keyed.Lookup] would return. It does not make
// them stay longer, so it suits a periodic export of Stats. The loop may call any method of k.
func (k *Keyed[K]) All() iter.Seq2[K, throttle.Limiter] {
	return func(yield func(K, throttle.Limiter) bool) {
		if k.unmade() {
			return
		}
		k.mu.Lock()
		keys := slices.Collect(maps.Keys(k.entries))
		k.mu.Unlock()
		for _, key := range keys {
			if e := k.find(key); e != nil && e.ready.Load() && !yield(key, e.original) {
				return
			}
		}
	}
}

// Delete forgets key, with any rate, pause or debt, so that the next Get makes a new limiter. Streams that have the old one
// keep it.
func (k *Keyed[K]) Delete(key K) {
	if k.unmade() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if e := k.entries[key].Value(); e != nil {
		e.deleted.Store(true)
		delete(k.pinned, e)
	}
	delete(k.entries, key)
}

func (k *Keyed[K]) unmade() bool { return k == nil || k.newLimiter == nil }
