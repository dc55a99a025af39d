package bucket_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/time/rate"
	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// The fast path may charge 100 µs of the rate later than it was granted. The last microsecond is for rounding.
const tolerance = 101 * time.Microsecond

type step struct {
	Gap time.Duration
	N   int
}

func TestGrantsWhenXTimeDoes(t *testing.T) {
	testkit.Simulation(t)
	for name, overlap := range map[string]bool{"one caller": false, "overlapping callers": true} {
		t.Run(name, func(t *testing.T) {
			limitertest.Check(t, func(rt *rapid.T) {
				r := rapid.IntRange(100, 100*throttle.MB).Draw(rt, "rate")
				burst := rapid.IntRange(1, r).Draw(rt, "burst")
				most := burst
				if overlap {
					most = min(burst, r/100, 512) // larger requests take turns here, and go whole in x/time
				}
				steps := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) step {
					gap := rapid.Float64Range(0, 3).Draw(rt, "gap") * float64(most) / float64(r)
					return step{time.Duration(gap * 1e9), most - rapid.IntRange(0, most-1).Draw(rt, "less")}
				}), 20, 60).Draw(rt, "steps")

				var got, want []time.Duration
				synctest.Test(t, func(t *testing.T) {
					want = replay(t, steps, overlap, rate.NewLimiter(rate.Limit(r), burst).WaitN)
					lim := testkit.Must(bucket.New(throttle.Rate(r), bucket.WithBurst(int64(burst))))
					got = replay(t, steps, overlap, func(ctx context.Context, n int) error { return throttle.WaitN(ctx, lim, n) })
				})
				near := cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() <= tolerance })
				if diff := cmp.Diff(want, got, near); diff != "" {
					rt.Fatalf("grant times (-x/time +bucket):\n%s", diff)
				}
			})
		})
	}
}

// replay starts each step at its time on the schedule, or without overlap when the one before is done if that is
// later, and returns when each was granted.
func replay(t *testing.T, steps []step, overlap bool, wait func(context.Context, int) error) []time.Duration {
	start := time.Now()
	granted := make([]time.Duration, len(steps))
	var wg sync.WaitGroup
	due := start
	for i, s := range steps {
		due = due.Add(s.Gap)
		time.Sleep(time.Until(due))
		wg.Go(func() {
			testkit.OK(wait(t.Context(), s.N))
			granted[i] = time.Since(start)
		})
		if synctest.Wait(); !overlap {
			wg.Wait()
		}
	}
	wg.Wait()
	return granted
}
