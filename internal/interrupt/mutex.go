package interrupt

import (
	"context"
	"runtime"
	"sync/atomic"
)

// A Mutex is a lock that is handed on in order. Unlike a wait for a sync.Mutex, a wait for it can be interrupted, and
// does not stall synctest.
type Mutex struct {
	users   atomic.Int32 // the holder and the waiters
	handOff chan struct{}
}

// Init prepares m for use.
func (m *Mutex) Init() { m.handOff = make(chan struct{}, 1) }

// TryLock takes the lock if it is free. It is inlined, which Lock is not.
func (m *Mutex) TryLock() bool { return m.users.CompareAndSwap(0, 1) }

// Lock takes the lock, or returns the error of ctx.
func (m *Mutex) Lock(ctx context.Context) error {
	if m.users.Add(1) == 1 {
		return nil
	}
	err := await(ctx, m.handOff)
	if err == nil {
		return nil
	}
	// While others remain, one of them holds the lock or will be handed it. If none does, it is on its way to us, but
	// a newcomer may yet take it, so we must not block for it.
	for {
		if n := m.users.Load(); n > 1 && m.users.CompareAndSwap(n, n-1) {
			return err
		}
		select {
		case <-m.handOff:
			m.Unlock()
			return err
		default:
			runtime.Gosched()
		}
	}
}

// Unlock frees the lock.
func (m *Mutex) Unlock() {
	if m.users.Add(-1) > 0 {
		m.handOff <- struct{}{}
	}
}
