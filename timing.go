package throttle

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// A stopwatch times the parts of one call. Until it is started it reads no clock.
type stopwatch struct {
	last time.Time
	call callsize.Call
}

func (s *stopwatch) start()        { s.last = time.Now() }
func (s *stopwatch) running() bool { return !s.last.IsZero() }

// lap returns the time since the start or the last lap.
func (s *stopwatch) lap() time.Duration {
	if !s.running() {
		return 0
	}
	d := time.Since(s.last)
	s.last = s.last.Add(d)
	return d
}

// timing passes the times of a stream's calls, which may be concurrent, to the policy that sizes them. It shares what
// that learns with the limiter.
type timing struct {
	lim  facts.Provider
	kind callsize.Kind

	mu     sync.Mutex
	growth callsize.Growth
	loaded bool // growth has been taken from the limiter's memory

	// The time of a read includes that of its consumer, so it runs on until the next read.
	lastRead    stopwatch
	hasLastRead atomic.Bool // lastRead is not recorded yet, so the next read cannot use the fast path
}

func (t *timing) lock() {
	t.mu.Lock()
	if !t.loaded {
		t.growth, t.loaded = t.lim.Memory().Load(t.kind), true
	}
}

func (t *timing) size(smallest int) int {
	t.lock()
	defer t.mu.Unlock()
	return t.growth.Size(smallest)
}

// part returns how many of n bytes to move in the next call, and whether that is as much as the policy allows.
func (t *timing) part(n, smallest, align int) (size int, full bool) {
	smallest = alignDown(smallest, align)
	t.lock()
	defer t.mu.Unlock()
	size = t.growth.Part(n, smallest)
	if size < n {
		size = alignDown(size, align)
	}
	return size, n >= t.growth.Size(smallest)
}

// restoreOverflow tells the limiter that d, a part of the busy time of c, has just ended, unless c was a stall.
func (t *timing) restoreOverflow(c callsize.Call, d time.Duration) {
	t.lock()
	expected := t.growth.Expects(c)
	t.mu.Unlock()
	if expected {
		t.lim.RestoreOverflow(d)
	}
}

func (t *timing) observe(c callsize.Call) {
	c.Saved = c.Busy <= t.lim.State().SaveTime
	t.lock()
	defer t.mu.Unlock()
	before := t.growth
	t.growth.Observe(c)
	if t.growth != before { // a quick stream has nothing to tell, and must not erase what a slow one learned
		t.lim.Memory().Store(t.kind, t.growth)
	}
}

// endWrite records a write that has just returned, if it was timed.
func (t *timing) endWrite(watch stopwatch) {
	if watch.running() {
		watch.call.Busy = watch.lap()
		t.restoreOverflow(watch.call, watch.call.Busy)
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
	watch := t.lastRead
	t.mu.Unlock()
	if mayReadClock {
		consumer := watch.lap()
		watch.call.Busy += consumer
		t.restoreOverflow(watch.call, consumer)
	}
	t.observe(watch.call)
}
