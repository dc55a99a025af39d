package pipe

import (
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func TestALostReaderIsNoticedOnlyDuringALongWait(t *testing.T) {
	const (
		readerLeaves = 10 * time.Second
		idleUntil    = time.Minute
	)
	isPaused := func(lim throttle.Limiter) func() bool {
		return func() bool { return throttle.StateOf(lim).Paused }
	}
	gone := func() func() bool {
		start := time.Now()
		return func() bool { return time.Since(start) >= readerLeaves }
	}
	testkit.Virtual(t, "a pause", func(t *testing.T) {
		lim := testkit.Must(bucket.New(1))
		lim.Pause()
		go func() { _ = throttle.WaitN(t.Context(), lim, 1) }()
		testkit.Within(t, "time", testkit.Timed(func() { awaitLostReader(lim.Stats, isPaused(lim), gone()) }), readerLeaves, readerLeaves+time.Second)
	})
	testkit.Virtual(t, "a long period", func(t *testing.T) {
		lim := testkit.Must(period.New(1, period.WithPeriod(time.Hour)))
		go func() { _ = throttle.WaitN(t.Context(), lim, 1e6) }()
		testkit.Within(t, "time", testkit.Timed(func() { awaitLostReader(lim.Stats, isPaused(lim), gone()) }), readerLeaves, readerLeaves+3*time.Second)
	})
	testkit.Virtual(t, "the wait for one byte, and then an idle input", func(t *testing.T) {
		lim := testkit.Must(bucket.New(1))
		go func() {
			_ = throttle.WaitN(t.Context(), lim, 11) // this ends a second after the reader has left
			time.Sleep(idleUntil)
			lim.Pause()
			_ = throttle.WaitN(t.Context(), lim, 1)
		}()
		testkit.Within(t, "time", testkit.Timed(func() { awaitLostReader(lim.Stats, isPaused(lim), gone()) }), idleUntil, 2*idleUntil)
	})
}
