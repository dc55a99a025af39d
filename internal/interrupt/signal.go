package interrupt

import "context"

// A Signal wakes one goroutine, whose wait a context can also end. Each Notify is taken by one Wait or Consume.
type Signal struct {
	// Notify sends true, and a wrapper's context that ends sends false. There is room for both.
	c chan bool
}

// Init prepares s for use.
func (s *Signal) Init() { s.c = make(chan bool, 2) }

// Notify wakes the waiter, now or when it comes.
func (s *Signal) Notify() { s.c <- true }

// Consume takes a Notify that came too late for Wait, or is sure to come.
func (s *Signal) Consume() { <-s.c }

// Wait waits for Notify, or returns the error of ctx if that ends first. It does not allocate.
func (s *Signal) Wait(ctx context.Context) error {
	c, ok := ctx.(*Context)
	if !ok || c.user != nil || !c.sleeper.CompareAndSwap(nil, s) {
		return await(ctx, s.c)
	}
	// A plain receive costs much less than a select, which shows with thousands of waiters.
	if c.ended.Load() != 0 {
		c.wakeSleeper()
	}
	notified := <-s.c
	if !notified {
		<-c.Context.Done()
		return c.Err()
	}
	if !c.sleeper.CompareAndSwap(s, nil) {
		<-s.c // the context has ended too, and its false is on the way
	}
	return nil
}

func (c *Context) wakeSleeper() {
	if s := c.sleeper.Swap(nil); s != nil {
		s.c <- false
	}
}

// await receives from ready, or returns the error of ctx if that ends first.
func await(ctx context.Context, ready <-chan bool) error {
	own := ctx
	var userDone <-chan struct{}
	if c, ok := ctx.(*Context); ok {
		own = c.Context
		if c.user != nil {
			userDone = c.user.Done()
		}
	}
	select {
	case <-ready:
		return nil
	case <-own.Done():
	case <-userDone:
	}
	return ctx.Err()
}
