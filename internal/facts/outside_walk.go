package facts

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Walk makes the one call by which a limiter without Unwrap can be examined: a Take of nothing that must not wait.
// The limiter is rested if that succeeds. If it passes the call on to limiters of ours, their members follow.
func (o outside) Walk(visit func(Member) bool) bool {
	ctx := &examination{Context: context.Background()}
	_, err := o.lim.Take(ctx, 0)
	if !visit(examined{rested: err == nil}) {
		return false
	}
	ctx.mu.Lock()
	inner := ctx.inner
	ctx.mu.Unlock()
	for _, source := range inner {
		if !source.Walk(visit) {
			return false
		}
	}
	return true
}

// Reveal reports whether ctx comes from the Walk of a user's limiter, and if so adds source to that walk. Our limiters
// call it first in a Take of nothing, and then return at once.
func Reveal(ctx context.Context, source Source) bool {
	e, ok := ctx.Value(examinationKey{}).(*examination)
	if ok {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.inner = append(e.inner, source)
	}
	return ok
}

// An examination is a context that ends when a limiter begins to wait on it, which is when it calls Done. One that had
// ended from the start would fail every Take, and one with a timeout would hold up the caller.
type examination struct {
	context.Context
	ended atomic.Bool

	mu    sync.Mutex
	inner []Source
}

type examinationKey struct{}

func (e *examination) Done() <-chan struct{} {
	e.ended.Store(true)
	done := make(chan struct{})
	close(done)
	return done
}

func (e *examination) Err() error {
	if e.ended.Load() {
		return context.Canceled
	}
	return nil
}

func (e *examination) Value(key any) any {
	if key == (examinationKey{}) {
		return e
	}
	return nil
}

// examined is the Member that stands for a limiter from outside.
type examined struct{ rested bool }

func (examined) MadeBefore(time.Time) bool { return false }
func (e examined) Rested() bool            { return e.rested }
func (examined) OnPause(func())            {}
