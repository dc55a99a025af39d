// Package interrupt ends a wrapper's waits when it is closed, when its deadline passes or when its context ends.
package interrupt

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Context ends when its wrapper ends it or when the user's context does.
//
// A child made by context.WithCancel stays registered with its parent until it is cancelled, so a wrapper that was
// never closed would leak. A Context registers only once somebody asks for Done, and only until the last caller
// leaves. A Signal watches both contexts itself, so the library's own limiters never register at all.
type Context struct {
	context.Context // the user's values, and the wrapper's cancellation
	cancel          context.CancelCauseFunc
	ended           atomic.Int32    // set to 1 just before cancel; with a Bool, Live would be too large to inline
	user            context.Context // nil if it can never end
	canceler        *Canceler
	sleeper         atomic.Pointer[Signal] // a waiter that end has to wake

	callers  atomic.Int32
	watching atomic.Bool
	mu       sync.Mutex // guards unwatch, and changes to watching
	unwatch  func() bool
}

func newContext(canceler *Canceler) *Context {
	c, user := &Context{canceler: canceler}, canceler.user
	c.Context, c.cancel = context.WithCancelCause(context.WithoutCancel(user))
	if user.Done() != nil {
		c.user = user
	}
	return c
}

func (c *Context) end(cause error) {
	c.ended.Store(1)
	c.cancel(cause)
	c.wakeSleeper()
}

// Live reports whether c has not ended. It is cheaper than Err.
func (c *Context) Live() bool { return c.ended.Load() == 0 && (c.user == nil || c.user.Err() == nil) }

// Live reports that ctx is a wrapper's, and has not ended.
func Live(ctx context.Context) bool {
	c := own(ctx)
	return c != nil && c.Live()
}

// Err implements context.Context.
func (c *Context) Err() error {
	if c.user != nil {
		if err := c.user.Err(); err != nil {
			c.end(err)
		}
	}
	if c.ended.Load() == 0 {
		return nil
	}
	return c.Context.Err()
}

// Done implements context.Context. The channel follows the user's context between Enter and Leave.
func (c *Context) Done() <-chan struct{} {
	if c.user != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.watching.Swap(true) {
			c.unwatch = context.AfterFunc(c.user, func() { c.end(c.user.Err()) })
		}
	}
	return c.Context.Done()
}

// Enter starts a call that hands c to a limiter.
func (c *Context) Enter() {
	if c.user != nil {
		c.callers.Add(1)
	}
}

// Leave ends what Enter started.
func (c *Context) Leave() {
	if c.user != nil {
		c.leave()
	}
}

func (c *Context) leave() {
	if c.callers.Add(-1) > 0 || !c.watching.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A caller that enters after this check asks for Done after the unlock, and registers afresh.
	if c.callers.Load() == 0 && c.watching.Swap(false) {
		c.unwatch()
	}
}

// Explain returns why c ended or, if it has not, err.
func (c *Context) Explain(err error) error {
	if c.Err() != nil {
		return context.Cause(c.Context)
	}
	return err
}
