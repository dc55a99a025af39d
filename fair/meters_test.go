package fair_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
)

// userWrapper is a limiter from outside the module that passes every call on.
type userWrapper struct{ throttle.Limiter }

func asKey(lim throttle.Limiter) throttle.Limiter {
	return fair.NewKeyed(func(int) (throttle.Limiter, error) { return lim, nil }).Get(0)
}

// keepWriting writes size bytes at a time to sink until ctx ends, which must be no later than the test.
func keepWriting(ctx context.Context, t *testing.T, sink io.Writer, lim throttle.Limiter, size int) {
	w := throttle.NewWriter(sink, lim, throttle.WithContext(ctx))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for err := error(nil); err == nil; {
			_, err = w.Write(zeros[:size])
		}
	})
}

// ratesOver returns the bytes a second that each stream gets in the next d.
func ratesOver(d time.Duration, streams ...*stream) []float64 {
	synctest.Wait()
	for _, s := range streams {
		s.bytes.Store(0)
	}
	time.Sleep(d)
	synctest.Wait()
	rates := make([]float64, len(streams))
	for i, s := range streams {
		rates[i] = float64(s.bytes.Load()) / d.Seconds()
	}
	return rates
}

// An excessMeter is a sink that finds the most bytes by which any window went beyond rate × its length.
type excessMeter struct {
	mu                sync.Mutex
	last              time.Time
	rate, level, peak float64
}

func (m *excessMeter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.level = max(0, m.level-m.rate*time.Since(m.last).Seconds()) + float64(len(p))
	m.last, m.peak = time.Now(), max(m.peak, m.level)
	return len(p), nil
}

// restart forgets the past, and measures against rate from now on.
func (m *excessMeter) restart(rate throttle.Rate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rate, m.level, m.peak = float64(rate), 0, 0
}

func (m *excessMeter) excess() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak
}

// bytesIn returns what rate grants in d.
func bytesIn(d time.Duration, rate throttle.Rate) float64 { return float64(rate) * d.Seconds() }

// heldByChain is what a chain may add to the bound of an earlier link: 50 ms of its rate and two chunks, or three least calls.
func heldByChain(rate throttle.Rate) float64 {
	return bytesIn(50*time.Millisecond, rate) + max(2*bytesIn(10*time.Millisecond, rate), 3*chunkFloor)
}

// allowedExcess is the most that a sink may see beyond the rate of a default bucket that is a link of a chain.
func allowedExcess(rate throttle.Rate) float64 {
	return bytesIn(50*time.Millisecond, rate) + heldByChain(rate)
}

// A gapMeter is a sink that finds the longest time without a write.
type gapMeter struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

func (m *gapMeter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.longest, m.last = max(m.longest, time.Since(m.last)), time.Now()
	return len(p), nil
}

// restart returns the longest gap since the last restart, counting the one that is still open.
func (m *gapMeter) restart() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	longest := max(m.longest, time.Since(m.last))
	m.longest, m.last = 0, time.Now()
	return longest
}
