package bucket_test

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A new rate reaches debts and waiters here, and creates no credit. These are the waits that follow from that, by step.
var guavaDepartures = map[string]map[int]time.Duration{
	"raise_rate_keeps_old_debt":   {2: 100 * time.Microsecond},     // 100 owed, at 1e6 a second
	"lower_rate":                  {2: 10 * time.Second},           // 100 owed, at 10
	"raise_rate_scales_stored_up": {3: 999_990 * time.Microsecond}, // only 10 of the million were saved up
	"random_rate_change_14":       {3: 33_298_555, 18: 230_155},    // 6,659,711 and 46,031 owed, at 2e8
	"overlapping_reservations": {
		1: 5 * time.Millisecond, 2: 6 * time.Millisecond, 3: 26 * time.Millisecond,
		5: 27 * time.Millisecond, 6: 28 * time.Millisecond, 8: 0,
	},
}

func guavaRate(r float64) throttle.Rate {
	if r >= math.MaxInt64 {
		return throttle.Unlimited
	}
	return throttle.Rate(r)
}

func TestWaitsAsGuavaDoes(t *testing.T) {
	testkit.Simulation(t)
	type scenario struct {
		Name, Error string
		Rate        float64
		Steps       []struct {
			Op        string
			N, Repeat int
			Rate      float64
			NS        time.Duration
			Wait      time.Duration `json:"wait_ns"`
		}
	}
	for _, s := range testkit.Lines[scenario](t, "testdata/guava.jsonl") {
		testkit.Virtual(t, s.Name, func(t *testing.T) {
			lim, err := bucket.New(guavaRate(s.Rate), bucket.WithPayLater(), bucket.WithBurstTime(time.Second))
			if (err != nil) != (s.Error != "") {
				t.Fatalf("New: %v, and Guava's error was %q", err, s.Error)
			}
			var wg sync.WaitGroup
			var slack time.Duration // Guava drops up to a microsecond at each call
			for i, step := range s.Steps {
				switch step.Op {
				case "advance":
					time.Sleep(step.NS)
				case "set_rate":
					testkit.OK(lim.SetRate(guavaRate(step.Rate)))
				default:
					want, departs := guavaDepartures[s.Name][i]
					if !departs {
						want = step.Wait
					}
					calls := max(1, step.Repeat)
					slack += time.Duration(calls) * time.Microsecond
					lo, hi := want-slack, want+slack
					wg.Go(func() {
						var got time.Duration
						for range calls {
							got += waitN(t, lim, step.N)
						}
						testkit.Within(t, "wait", got, lo, hi)
					})
					if synctest.Wait(); step.Op == "acquire" {
						wg.Wait()
					}
				}
			}
			wg.Wait()
		})
	}
}
