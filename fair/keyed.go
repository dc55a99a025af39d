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
// more than the old: it is not paused, its debts are paid, and a burst that it started with has been earned back. So
// memory follows the keys in use, and being forgotten earns no credit. Each Get does a little of that work, and
// while more keys than that cannot be forgotten yet, a timer looks at them twice a minute. A key whose limiter is from
// outside this module, and has no Unwrap, is kept until it has been unused for ten minutes. A nil or zero Keyed limits nothing.
type Keyed[K comparable] struct {
	newLimiter func(K) (throttle.Limiter, error)

	mu         sync.Mutex
	entries    map[K]weak.Pointer[entry[K]]
	untilPrune int         // calls of Get
	kept       []*entry[K] // oldest first; all others live only as long as a user holds them
	sweepIsDue bool        // a timer is set
	swept      int         // entries that the timer let go of since the last prune
}

// NewKeyed returns an empty Keyed. It calls newLimiter when a key is first used, and again after it was forgotten. A
// rate that was set since is forgotten too, so let newLimiter look up the present one.
func NewKeyed[K comparable](newLimiter func(key K) (throttle.Limiter, error)) *Keyed[K] {
	return &Keyed[K]{newLimiter: newLimiter, entries: map[K]weak.Pointer[entry[K]]{}}
}

// Get returns the limiter of key. If that cannot be made, every Take of the result fails with the cause, and the next
// Get tries again.
func (k *Keyed[K]) Get(key K) throttle.Limiter {
	if k.unmade() {
		return throttle.Chain()
	}
	e := k.findOrAdd(key)
	e.once.Do(func() { e.init(key) })
	e.use()
	k.sweep(2) // one more than a Get adds, so that the list shrinks again after a flood
	return e
}

// findOrAdd returns the entry of key, which is a new one if there was none or its limiter could not be made.
func (k *Keyed[K]) findOrAdd(key K) *entry[K] {
	k.mu.Lock()
	defer k.mu.Unlock() // the map panics if K is an interface and key cannot be hashed
	k.untilPrune--
	if k.untilPrune <= 0 {
		k.prune()
	}
	e := k.entries[key].Value()
	if e == nil || e.failed.Load() {
		e = &entry[K]{owner: k}
		k.entries[key] = weak.Make(e)
	}
	return e
}

// find returns the entry of key, or nil.
func (k *Keyed[K]) find(key K) *entry[K] {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.entries[key].Value()
}

// Lookup returns what newLimiter returned for key, if the key is remembered. It makes no limiter. Use it to change a
// rate, to pause or to read Stats, and use Get for streams. A key that is paused in this way stays until it is resumed.
func (k *Keyed[K]) Lookup(key K) (throttle.Limiter, bool) {
	e := k.expose(key)
	if e == nil {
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
			e := k.expose(key)
			if e == nil {
				continue
			}
			if !yield(key, e.original) {
				return
			}
		}
	}
}

// Delete forgets key, with any pause or debt, so that the next Get makes a new limiter. Streams that have the old one
// keep it.
func (k *Keyed[K]) Delete(key K) {
	if k.unmade() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if e := k.entries[key].Value(); e != nil {
		e.deleted.Store(true)
	}
	delete(k.entries, key)
}

func (k *Keyed[K]) unmade() bool { return k == nil || k.newLimiter == nil }

// expose returns the entry of key if its limiter has been made. The caller hands that limiter out, so from now on a
// pause of it has to keep the entry.
func (k *Keyed[K]) expose(key K) *entry[K] {
	if k.unmade() {
		return nil
	}
	e := k.find(key)
	if e == nil || !e.ready.Load() {
		return nil
	}
	e.watch.Do(e.keepOnPause)
	return e
}
