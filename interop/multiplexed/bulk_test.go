package multiplexed

import (
	"slices"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

const rate = 200 * throttle.KB

// wantQuickBesideBulk checks that call is quick while a bulk stream uses all of lim.
func wantQuickBesideBulk(t *testing.T, lim *bucket.Limiter, call func()) {
	t.Helper()
	testkit.Eventually(t, "the bulk stream runs", func() bool { return lim.Stats().Bytes > rate/4 })
	start, before := time.Now(), lim.Stats().Bytes
	var delays []time.Duration
	for range 21 {
		delays = append(delays, testkit.Timed(call))
		time.Sleep(40 * time.Millisecond)
	}
	bulk := float64(lim.Stats().Bytes-before) / time.Since(start).Seconds()
	slices.Sort(delays)
	t.Logf("small calls: median %v, longest %v; bulk: %.0f B/s", delays[10], delays[20], bulk)
	testkit.Within(t, "median delay", delays[10], 0, 100*time.Millisecond)
	testkit.Within(t, "bulk rate", bulk, 0.5*rate, 1.3*rate)
}
