// Package probe asks a limiter whether it can be thrown away. The question travels as the context of a Take of zero
// bytes, so it needs no method of its own, and passes through whatever hands its context on unchanged.
package probe

import (
	"context"
	"sync/atomic"
	"time"
)

// A question is a context that ends as soon as somebody would wait on it.
type question struct {
	context.Context
	since time.Time
	owner func() // if set, the limiters are adopted and not asked
	ended atomic.Bool
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (q *question) Done() <-chan struct{} {
	q.ended.Store(true)
	return closed
}

func (q *question) Err() error {
	if q.ended.Load() {
		return context.Canceled
	}
	return nil
}

// Rested reports whether new limiters would grant no more than those behind take. Any that were made before since are
// shared with others and stay, so they do not count.
func Rested(take func(context.Context, int) (int, error), since time.Time) bool {
	_, err := take(&question{Context: context.Background(), since: since}, 0)
	return err == nil
}

// Answer returns, if ctx carries the question, the error for Take to return. It calls rested if the limiter counts.
func Answer(ctx context.Context, made time.Time, rested func() bool) (asked bool, err error) {
	q, ok := ctx.(*question)
	if ok && q.owner == nil && !made.Before(q.since) && !rested() {
		err = context.Canceled
	}
	return ok, err
}

// Adopt has the limiters behind take that were not made before since call changed whenever they are paused. They hold
// on to it, so whoever holds one of them keeps the owner alive too.
func Adopt(take func(context.Context, int) (int, error), since time.Time, changed func()) {
	_, _ = take(&question{Context: context.Background(), since: since, owner: changed}, 0)
}

// A Member is the part of a limiter that can be adopted.
type Member struct{ owner atomic.Pointer[func()] }

// Answer is [Answer] for a limiter that can be paused.
func (m *Member) Answer(ctx context.Context, made time.Time, rested func() bool) (asked bool, err error) {
	if q, ok := ctx.(*question); ok && q.owner != nil && !made.Before(q.since) {
		m.owner.Store(&q.owner)
	}
	return Answer(ctx, made, rested)
}

// Changed tells the owner, if there is one.
func (m *Member) Changed() {
	if changed := m.owner.Load(); changed != nil {
		(*changed)()
	}
}
