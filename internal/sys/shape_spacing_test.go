package sys

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/test/testkit"
)

type changingLimit struct{ atomic.Int64 }

func (l *changingLimit) State() facts.State { return facts.State{Rate: l.Load()} }

// spacedWriter returns a limit, and a function that returns how long count writes of size bytes wait under it.
func spacedWriter(ctx context.Context, rate int64) (*changingLimit, func(count, size int) time.Duration) {
	limit, stop := new(changingLimit), new(interrupt.Canceler)
	limit.Store(rate)
	stop.Init(ctx, 0)
	s := newShaper(newSender(newModel(), false), limit)
	s.awaitRoom = func() {}
	return limit, func(count, size int) time.Duration {
		return testkit.Timed(func() {
			for range count {
				s.BeforeWrite(stop.Context(), size)
				s.After(size)
			}
		})
	}
}

func TestSpacing(t *testing.T) {
	testkit.Virtual(t, "spends a burst at the pace", func(t *testing.T) {
		_, write := spacedWriter(t.Context(), 10_000)
		write(100, 100)
		testkit.Near(t, "time for 110 kB", write(1100, 100), 10*time.Second, 0.001)
	})
	testkit.Virtual(t, "lets a bucket's default burst pass", func(t *testing.T) {
		_, write := spacedWriter(t.Context(), 100_000)
		testkit.Near(t, "time for 5 kB", write(50, 100), 0, 0)
	})
	testkit.Virtual(t, "leaves a higher rate to the kernel", func(t *testing.T) {
		_, write := spacedWriter(t.Context(), 200_000)
		testkit.Near(t, "time for 1 MB", write(1000, 1000), 0, 0)
	})
	for name, next := range map[string]int64{"a rise": 10_000, "a cut": 1, "the end of the limit": facts.Unlimited} {
		testkit.Virtual(t, "ends its wait at "+name, func(t *testing.T) {
			limit, write := spacedWriter(t.Context(), 100)
			time.AfterFunc(time.Second+ms, func() { limit.Store(next) })
			testkit.Within(t, "wait", write(2, megabyte), time.Second, 1200*ms)
		})
	}
	testkit.Virtual(t, "ends its wait with the context", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1050*ms)
		defer cancel()
		_, write := spacedWriter(ctx, 100)
		testkit.Near(t, "wait", write(2, megabyte), 1050*ms, 0)
	})
}
