// Package probe asks a limiter whether it can be thrown away. The question travels in the context of a Take of zero
// bytes, so it needs no method of its own, and passes through a user's limiter that wraps one of ours.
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

type questionKey struct{}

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

func (q *question) Value(key any) any {
	if key == (questionKey{}) {
		return q
	}
	return nil
}

func ask(since time.Time, owner func()) *question {
	return &question{Context: context.Background(), since: since, owner: owner}
}

func questionIn(ctx context.Context) *question {
	q, _ := ctx.Value(questionKey{}).(*question)
	return q
}

// Asked reports whether ctx carries the question. Look for it before looking at ctx.Err: context.WithTimeout asks its
// parent for Done, so a context that is derived from the question has ended from the start.
func Asked(ctx context.Context) bool { return questionIn(ctx) != nil }

// Repeat returns the question that ctx carries in a new context, which has not ended.
func Repeat(ctx context.Context) context.Context {
	q := questionIn(ctx)
	return ask(q.since, q.owner)
}

// Rested reports whether new limiters would grant no more than those behind take. Any that were made before since are
// shared with others and stay, so they do not count.
func Rested(take func(context.Context, int) (int, error), since time.Time) bool {
	_, err := take(ask(since, nil), 0)
	return err == nil
}

// Answer returns the error for Take to return, if ctx carries the question. It calls rested if the limiter counts.
func Answer(ctx context.Context, made time.Time, rested func() bool) error {
	if q := questionIn(ctx); q.owner == nil && !made.Before(q.since) && !rested() {
		return context.Canceled
	}
	return nil
}

// Adopt registers changed with the limiters behind take, except those made before since. They call it whenever they are
// paused. They keep a reference to it, so whoever holds one of them also keeps the owner from being collected.
func Adopt(take func(context.Context, int) (int, error), since time.Time, changed func()) {
	_, _ = take(ask(since, changed), 0)
}

// A Member is the part of a limiter that can be adopted.
type Member struct{ owner atomic.Pointer[func()] }

// Answer is [Answer] for a limiter that can be paused.
func (m *Member) Answer(ctx context.Context, made time.Time, rested func() bool) error {
	if q := questionIn(ctx); q.owner != nil && !made.Before(q.since) {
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
