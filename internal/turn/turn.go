// Package turn lets the callers that collect a large amount from one limiter do so one after another.
//
// Suppose that twenty callers each want 4 MiB of 10 MiB/s. If they shared the grants, none would return for 8 s, and
// then all would send together. With turns, one returns every 0.4 s. The turns are kept apart from the limiter's own
// queue, so that the streams which use the same limiter are not held up meanwhile.
package turn

import (
	"context"
	"reflect"
	"sync"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
)

// A line exists only while a caller has or awaits the turn of its limiter.
type line struct {
	turn    interrupt.Mutex
	callers int
}

var (
	mu    sync.Mutex
	lines = map[facts.Limiter]*line{}
)

// Wait waits for the turn of lim, and returns the function that ends it.
//
// A limiter that may limit each caller differently has no turns, because a slow caller would hold up the rest. Neither
// has one without a rate, or one that cannot be the key of a map.
func Wait(ctx context.Context, lim facts.Limiter) (end func(), err error) {
	state := facts.Of(lim).State()
	if state.PerCaller || state.KnownRate == facts.Unlimited || !reflect.ValueOf(lim).Comparable() {
		return func() {}, nil
	}
	l := join(lim)
	if err := l.turn.Lock(ctx); err != nil {
		leave(lim, l)
		return nil, err
	}
	return func() {
		l.turn.Unlock()
		leave(lim, l)
	}, nil
}

func join(lim facts.Limiter) *line {
	mu.Lock()
	defer mu.Unlock()
	l := lines[lim]
	if l == nil {
		l = new(line)
		l.turn.Init()
		lines[lim] = l
	}
	l.callers++
	return l
}

func leave(lim facts.Limiter, l *line) {
	mu.Lock()
	defer mu.Unlock()
	if l.callers--; l.callers == 0 {
		delete(lines, lim)
	}
}
