package period_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

type scenario struct {
	Name          string
	PeriodMS      int64 `json:"period_ms"`
	Bandwidth     int64
	DefaultPeriod bool `json:"default_period"`
	Steps         []step
	Calls         []struct {
		AtMS       int64 `json:"at_ms"`
		N          int
		ReturnedMS int64 `json:"returned_ms"`
	}
}

type step struct {
	Op, Outcome, Error string
	MS                 int64
	N                  int
	Bandwidth          int64
	WaitMS             int64  `json:"wait_ms"`
	CancelAfterMS      *int64 `json:"cancel_after_ms"`
	InterruptAfterMS   *int64 `json:"interrupt_after_ms"`
	SetAfterMS         *int64 `json:"set_after_ms"`
	SetTo              int64  `json:"set_to"`
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (s scenario) limiter() (*period.Limiter, error) {
	if s.DefaultPeriod {
		return period.New(throttle.Rate(s.Bandwidth))
	}
	return period.New(throttle.Rate(s.Bandwidth), period.WithPeriod(ms(s.PeriodMS)))
}

func TestHadoopTraces(t *testing.T) {
	for _, s := range testkit.Lines[scenario](t, "testdata/hadoop.jsonl") {
		testkit.Virtual(t, s.Name, func(t *testing.T) {
			lim, err := s.limiter()
			if refuse := slices.Contains(refused, s.Name); (err != nil) != refuse {
				t.Fatalf("New: %v, want an error: %v", err, refuse)
			} else if refuse {
				return
			}
			var got, want []int64
			rate := s.Bandwidth
			for _, st := range s.Steps {
				switch st.Op {
				case "advance":
					time.Sleep(ms(st.MS))
				case "set_bandwidth":
					if err := lim.SetRate(throttle.Rate(st.Bandwidth)); (err != nil) != (st.Error != "") {
						t.Errorf("SetRate(%d) = %v, and Hadoop's error was %q", st.Bandwidth, err, st.Error)
					} else if err == nil {
						rate = st.Bandwidth
					}
				case "get_bandwidth":
					testkit.Near(t, "rate", int64(lim.Rate()), rate, 0)
				case "throttle":
					got, want = append(got, call(t, lim, st)), append(want, st.WaitMS)
					if st.Outcome != "ok" && departures[s.Name] == nil {
						t.Errorf("Hadoop's outcome was %s, and no departure is listed", st.Outcome)
					}
				default:
					t.Fatalf("unknown step %q", st.Op)
				}
			}
			if ours := departures[s.Name]; ours != nil {
				want = ours
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("waits in ms (-want +got):\n%s", diff)
			}
		})
	}
}

// call makes one Throttle call amid its events. It returns the wait in ms, or cancelled(wait).
func call(t *testing.T, lim *period.Limiter, st step) int64 {
	ctx := t.Context()
	for _, after := range []*int64{st.CancelAfterMS, st.InterruptAfterMS} {
		if after != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, ms(*after))
			defer cancel()
		}
	}
	if st.SetAfterMS != nil {
		// A nanosecond early, because Hadoop sees a change that is due at the instant of waking.
		defer time.AfterFunc(ms(*st.SetAfterMS)-1, func() { testkit.OK(lim.SetRate(throttle.Rate(st.SetTo))) }).Stop()
	}
	start := time.Now()
	err := lim.Throttle(ctx, st.N)
	wait := time.Since(start).Round(time.Millisecond).Milliseconds()
	if err != nil {
		return cancelled(wait)
	}
	return wait
}

func cancelled(afterMS int64) int64 { return -1 - afterMS }

// Hadoop keeps everyone until the debt of all is paid. Here a call returns when the debt up to and including its own
// is paid, which is when Hadoop's would if no later call had come.
func TestHadoopTracesWithSeveralCallers(t *testing.T) {
	for _, s := range testkit.Lines[scenario](t, "testdata/hadoop_multi.jsonl") {
		testkit.Virtual(t, s.Name, func(t *testing.T) {
			lim := testkit.Must(s.limiter())
			start := time.Now()
			got := make([]int64, len(s.Calls))
			var wg sync.WaitGroup
			for i, c := range s.Calls {
				time.Sleep(ms(c.AtMS) - time.Since(start))
				synctest.Wait()
				wg.Go(func() {
					testkit.OK(lim.Throttle(t.Context(), c.N))
					got[i] = time.Since(start).Milliseconds()
				})
				synctest.Wait()
			}
			wg.Wait()

			if !slices.IsSorted(got) {
				t.Errorf("calls returned at %v, out of order", got)
			}
			for i, c := range s.Calls {
				if i+1 == len(s.Calls) || s.Calls[i+1].AtMS >= c.ReturnedMS {
					testkit.Near(t, "return of a call that no later one held up", got[i], c.ReturnedMS, 0)
				}
				testkit.Within(t, "return", got[i], c.AtMS, c.ReturnedMS)
			}
			if s.Name == "all_released_together" {
				if diff := cmp.Diff([]int64{500, 1000, 1500, 2000, 3000, 3500, 4000, 4500}, got); diff != "" {
					t.Error(diff)
				}
			}
		})
	}
}
