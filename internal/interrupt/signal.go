package interrupt

import "context"

// A Signal wakes one goroutine, whose wait a context can also end. Each Notify is taken by one Wait or Consume.
type Signal struct {
	// Notify sends a token, and so does a wrapper's context that ends. There is room for both.
	c chan struct{}
}

// Init prepares s for use.
func (s *Signal) Init() { s.c = make(chan struct{}, 2) }

// Notify wakes the waiter, now or when it comes.
func (s *Signal) Notify() { s.c <- struct{}{} }

// Consume takes a Notify that Wait did not report, and that has come or is sure to come.
func (s *Signal) Consume() { <-s.c }

// Wait waits for Notify, or returns the error of ctx if that ends. If both happen it may report either. It does not
// allocate.
func (s *Signal) Wait(ctx context.Context) error {
	c := own(ctx)
	if c == nil || c.user != nil || !c.sleeper.CompareAndSwap(nil, s) {
		return await(ctx, s.c)
	}
	// A plain receive costs much less than a select, which shows with thousands of waiters.
	if c.ended.Load() != 0 {
		c.wakeSleeper()
	}
	<-s.c
	if c.sleeper.CompareAndSwap(s, nil) {
		return nil
	}
	// The context has ended. If the token was that of Notify, the context's is left for Consume in its place.
	<-c.Context.Done()
	return c.Err()
}

func (c *Context) wakeSleeper() {
	if s := c.sleeper.Swap(nil); s != nil {
		s.c <- struct{}{}
	}
}

// await receives from ready, or returns the error of ctx if that ends first.
func await(ctx context.Context, ready <-chan struct{}) error {
	inner := ctx
	var userDone <-chan struct{}
	if c := own(ctx); c != nil {
		inner = c.Context
		if c.user != nil {
			userDone = c.user.Done()
		}
	}
	select {
	case <-ready:
		return nil
	case <-inner.Done():
	case <-userDone:
	}
	return ctx.Err()
}
