package stream

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
)

// A stopwatch times the parts of one call. Until it is started it reads no clock.
type stopwatch struct {
	last time.Time
	call callsize.Call
}

func (s *stopwatch) start()        { s.last = clock.Now() }
func (s *stopwatch) running() bool { return !s.last.IsZero() }

// lap returns the time since the start or the last lap.
func (s *stopwatch) lap() time.Duration {
	if !s.running() {
		return 0
	}
	d := clock.Since(s.last)
	s.last = s.last.Add(d)
	return d
}

// timing passes the times of a stream's calls, which may be concurrent, to the policy that sizes them.
type timing struct {
	mu     sync.Mutex
	growth callsize.Growth

	// The time of a read includes that of its consumer, so it runs on until the next read.
	lastRead    stopwatch
	hasLastRead atomic.Bool
}

func (t *timing) size(smallest int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.growth.Size(smallest)
}

// part returns how many of n bytes to move in the next call, and whether that is as much as the policy allows.
func (t *timing) part(n, smallest int) (size int, full bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.growth.Part(n, smallest), n >= t.growth.Size(smallest)
}

func (t *timing) observe(c callsize.Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.growth.Observe(c)
}

// endWrite records a write that has just returned, if it was timed.
func (t *timing) endWrite(watch stopwatch) {
	if watch.running() {
		watch.call.Busy = watch.lap()
		t.observe(watch.call)
	}
}

// returnRead notes that a timed read now goes to its consumer.
func (t *timing) returnRead(watch stopwatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastRead = watch
	t.hasLastRead.Store(true)
}

// endRead records the last read, if it was timed. It leaves out the consumer's time unless it may read the clock.
func (t *timing) endRead(mayReadClock bool) {
	if !t.hasLastRead.Load() || !t.hasLastRead.Swap(false) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if mayReadClock {
		t.lastRead.call.Busy += t.lastRead.lap()
	}
	t.growth.Observe(t.lastRead.call)
}
