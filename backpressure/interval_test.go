package backpressure_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	base     = 250 * time.Millisecond
	fullRows = 10_000
)

// A cost is what a sink takes for a batch.
type cost struct{ fixed, perRow time.Duration }

// best returns the rows a second that full batches give.
func (c cost) best() float64 { return fullRows / (c.fixed + fullRows*c.perRow).Seconds() }

// A rig is a producer, a receiver and a sink. To be quick, each stored value stands for several rows.
type rig struct {
	t      *testing.T
	weight int
	noise  float64

	mu        sync.Mutex
	cost      cost
	rest      time.Duration // of the producer, after each value
	decisions []backpressure.Decision
}

func (g *rig) set(c cost, rest time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cost, g.rest = c, rest
}

func (g *rig) get() (cost, time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cost, g.rest
}

// start runs the rig until the test ends, and then checks that every value arrived once and in order.
func (g *rig) start(opts ...backpressure.Option) *rig {
	random, stored, processed := rand.New(rand.NewPCG(1, uint64(g.cost.fixed))), 0, 0
	sink := func(_ context.Context, values []int) error {
		c, _ := g.get()
		time.Sleep(time.Duration(float64(c.fixed+c.perRow*time.Duration(len(values)*g.weight)) * (1 + g.noise*(2*random.Float64()-1))))
		for _, value := range values {
			if value != processed {
				return fmt.Errorf("value %d came in place %d", value, processed)
			}
			processed++
		}
		return nil
	}
	report := backpressure.WithReport(func(d backpressure.Decision) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.decisions = append(g.decisions, d)
	})
	r := testkit.Must(backpressure.NewReceiver(base, func(int) int { return g.weight }, sink,
		append([]backpressure.Option{report, backpressure.WithMaxBatch(fullRows)}, opts...)...))
	var producer sync.WaitGroup
	producer.Go(func() {
		for r.Store(g.t.Context(), stored) == nil {
			stored++
			_, rest := g.get()
			time.Sleep(rest)
		}
	})
	g.t.Cleanup(func() {
		producer.Wait()
		if _, err := r.Close(context.Background()); err != nil || processed != stored {
			g.t.Errorf("%d values of %d were processed: %v", processed, stored, err)
		}
	})
	return g
}

// A stretch is what a rig did in some time.
type stretch struct {
	rate              float64
	shortest, longest time.Duration // of the intervals
	worstDelay        float64       // in intervals
	probes            int
}

// watch lets the rig settle, and observes the next 30 s.
func (g *rig) watch(settle time.Duration) (s stretch) {
	time.Sleep(settle)
	g.mu.Lock()
	g.decisions = nil
	g.mu.Unlock()
	time.Sleep(30 * time.Second)
	g.mu.Lock()
	defer g.mu.Unlock()
	s.shortest = time.Hour
	for _, d := range g.decisions {
		s.shortest, s.longest = min(s.shortest, d.Interval), max(s.longest, d.Interval)
		s.worstDelay = max(s.worstDelay, float64(d.Batch.SchedulingDelay)/float64(d.Interval))
		if d.Batch.Size > 0 && d.Estimate == 0 {
			s.probes++
		}
	}
	for _, d := range g.decisions[1:] {
		s.rate += float64(d.Batch.Size) / g.decisions[len(g.decisions)-1].Batch.Finished.Sub(g.decisions[0].Batch.Finished).Seconds()
	}
	return s
}

// meetsTheTargets checks a busy rig 30 s after its start, or after a change of the cost.
func (g *rig) meetsTheTargets() stretch {
	g.t.Helper()
	s := g.watch(30 * time.Second)
	testkit.Within(g.t, fmt.Sprint("part of the best rate at ", g.cost), s.rate/g.cost.best(), 0.7, 1.1)
	testkit.Within(g.t, "longest interval against the shortest", float64(s.longest)/float64(s.shortest), 1, 1.5)
	testkit.Within(g.t, "delay in intervals", s.worstDelay, 0, 2)
	return s
}

var roomy = backpressure.WithMaxInterval(30 * time.Second)

const usualRow = 100 * time.Microsecond

func TestAFixedCostLeavesMostOfTheThroughput(t *testing.T) {
	testkit.Simulation(t)
	for _, fixed := range []time.Duration{0, base / 10, base / 4, base / 2, base, 300 * time.Millisecond, 2 * base, 4 * base} {
		for _, perRow := range []time.Duration{10 * time.Microsecond, usualRow, time.Millisecond} {
			for _, noise := range []float64{0, 0.2} {
				testkit.Virtual(t, fmt.Sprint(fixed, " ", perRow, " ", noise), func(t *testing.T) {
					g := &rig{t: t, weight: int(5 * time.Millisecond / perRow), noise: noise, cost: cost{fixed, perRow}}
					g.start(roomy, backpressure.WithInitialRate(1000)).meetsTheTargets()
				})
			}
		}
	}
}

func TestTheIntervalFollowsTheCost(t *testing.T) {
	testkit.Simulation(t)
	for _, noise := range []float64{0, 0.2} {
		testkit.Virtual(t, fmt.Sprint(noise), func(t *testing.T) {
			g := (&rig{t: t, weight: 50, noise: noise, cost: cost{0, usualRow}}).start(roomy)
			for _, fixed := range []time.Duration{0, 4 * base, base / 4, 2 * base, 0} {
				g.set(cost{fixed, usualRow}, 0)
				s := g.meetsTheTargets()
				testkit.Within(t, "interval", s.longest, base, max(base, min(12*fixed, 4*(fixed+time.Second))))
				testkit.Within(t, "probes in 30 s", s.probes, 1, 12)
			}
		})
	}
}

func TestWithoutAMaximumOnlyAnIntervalThatCannotBeMetGrows(t *testing.T) {
	testkit.Simulation(t)
	for _, weight := range []int{5, 100} { // at 100, a batch at the minimum rate has a single value
		testkit.Virtual(t, fmt.Sprint(weight), func(t *testing.T) {
			g := (&rig{t: t, weight: weight, cost: cost{base / 2, usualRow}}).start()
			for _, fixed := range []time.Duration{base / 2, 300 * time.Millisecond, 4 * base, base / 2} {
				g.set(cost{fixed, usualRow}, 0)
				if fixed > base {
					testkit.Within(t, "interval", g.meetsTheTargets().longest, fixed, 10*base)
				} else if s := g.watch(30 * time.Second); s.longest != base || s.probes > 0 {
					t.Errorf("at a cost that fits: %+v", s)
				}
			}
		})
	}
}

func TestAMaximumOfOneIntervalIsSparksBehaviour(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := &rig{t: t, weight: 1, cost: cost{300 * time.Millisecond, usualRow}}
		if s := g.start(backpressure.WithMaxInterval(base)).watch(30 * time.Second); s.rate > 110 || s.longest != base || s.probes > 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestTheIntervalFollowsTheLoad(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		fixed, rest, least, most time.Duration
	}{
		"a light load":                       {base / 2, 100 * time.Millisecond, base, base},
		"a sparse load":                      {4 * base, 3 * time.Second, base, base},
		"a light load that needs a bit more": {2 * base, 20 * time.Millisecond, 2 * base, 5 * base},
		"a load that needs what it has":      {2 * base, 2 * time.Millisecond, 4 * base, 20 * base},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			g := (&rig{t: t, weight: 10, noise: 0.2, cost: cost{c.fixed, usualRow}, rest: c.rest}).start(roomy)
			for range 2 {
				s := g.watch(30 * time.Second)
				testkit.Within(t, "shortest interval", s.shortest, c.least, c.most)
				testkit.Within(t, "longest interval", s.longest, c.least, min(c.most, s.shortest*3/2))
				testkit.Near(t, "rate", s.rate, 10/c.rest.Seconds(), 0.1)
				g.set(g.cost, 0)
				g.meetsTheTargets()
				g.set(g.cost, c.rest)
			}
		})
	}
}

func TestALimitOfTheUsersDoesNotLengthenTheInterval(t *testing.T) {
	testkit.Simulation(t)
	for name, opt := range map[string]backpressure.Option{"maximum rate": backpressure.WithMaxRate(1000), "off": backpressure.WithEnabled(false)} {
		testkit.Virtual(t, name, func(t *testing.T) {
			g := (&rig{t: t, weight: 50, cost: cost{base * 3 / 5, usualRow / 2}}).start(roomy, opt)
			testkit.Near(t, "interval", g.watch(0).longest, base, 0)
		})
	}
}

func TestTheIntervalIsKeptWhereALongerOneGainsNothing(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		rig    *rig
		settle time.Duration
		opt    backpressure.Option
	}{
		"a low initial rate":       {&rig{weight: 5, cost: cost{base / 3, usualRow}, rest: 20 * time.Millisecond}, 0, backpressure.WithInitialRate(100)},
		"batches of a single item": {&rig{weight: 5, cost: cost{4 * base, usualRow}}, 0, backpressure.WithMaxBatch(5)},
		"items that are the cost":  {&rig{weight: 100, cost: cost{0, 5 * time.Millisecond}}, 30 * time.Second, backpressure.WithInitialRate(200)},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			c.rig.t = t
			testkit.Near(t, "interval", c.rig.start(roomy, c.opt).watch(c.settle).longest, base, 0)
		})
	}
}

func TestASingleStallDoesNotLengthenTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := (&rig{t: t, weight: 5, rest: 300 * time.Millisecond}).start()
		time.AfterFunc(5*time.Second, func() { g.set(cost{10 * time.Second, 0}, 300*time.Millisecond) })
		time.AfterFunc(6*time.Second, func() { g.set(cost{}, 300*time.Millisecond) })
		testkit.Near(t, "interval", g.watch(0).longest, base, 0)
	})
}

func TestALongIntervalIsFilledAtOnceAndEndsSoonAfterItsCost(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := (&rig{t: t, weight: 20, cost: cost{8 * base, usualRow}}).start(roomy, backpressure.WithInitialRate(100))
		testkit.Within(t, "part of the best rate", g.watch(16*time.Second).rate/g.cost.best(), 0.8, 1)
		time.Sleep(10 * time.Second)
		g.set(cost{0, usualRow / 4}, 0)
		testkit.Near(t, "interval", g.watch(12*time.Second).longest, base, 0)
	})
}

func TestALongIntervalEndsWithTheLoad(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		began := make(chan struct{}, 100)
		r := testkit.Must(backpressure.NewReceiver(base, ownSize, func(context.Context, []int) error {
			began <- struct{}{}
			time.Sleep(time.Second)
			return nil
		}, roomy))
		flood(testkit.For(t, 20*time.Second), r, throttle.MiB)
		time.Sleep(time.Minute)
		for len(began) > 0 {
			<-began
		}
		testkit.OK(r.Store(t.Context(), 1))
		testkit.Within(t, "wait for the consumer", testkit.Timed(func() { <-began }), 0, base)
		testkit.Must(r.Close(t.Context()))
	})
}

func TestAFailedProbeAndItsBatchAreHandedBackOnce(t *testing.T) {
	for failAfter := range 2 {
		synctest.Test(t, func(t *testing.T) {
			var saved []int
			calls := -1 // since the probe
			r := testkit.Must(backpressure.NewReceiver(base, nil, func(_ context.Context, values []int) error {
				time.Sleep(time.Second)
				if calls >= 0 || len(values) == 1 {
					calls++
				}
				if calls == failAfter {
					return errors.New("failed")
				}
				saved = append(saved, values...)
				_ = append(values, -1) // it may use the slice as its own
				return nil
			}, roomy, backpressure.WithMaxBatch(10)))
			var stored []int
			for r.Store(t.Context(), len(stored)) == nil {
				stored = append(stored, len(stored))
			}
			if left, _ := r.Close(t.Context()); !slices.Equal(slices.Concat(saved, left), stored) {
				t.Errorf("saved %v and handed back %v, of %d", saved, left, len(stored))
			}
		})
	}
}

func TestAConsumerThatPanicsOrExitsStopsTheReceiver(t *testing.T) {
	failure := errors.New("disk full")
	for cause, end := range map[string]func(){
		"panicked: disk full": func() { panic(failure) }, "panicked: 42": func() { panic(42) }, "Goexit": runtime.Goexit,
	} {
		testkit.Virtual(t, cause, func(t *testing.T) {
			r := testkit.Must(backpressure.NewReceiver(base, nil, func(context.Context, []int) error { end(); return nil }))
			testkit.OK(errors.Join(r.Store(t.Context(), 1), r.Store(t.Context(), 2)))
			testkit.Near(t, "time until Done", testkit.Timed(func() { <-r.Done() }), base, 0)
			refused := r.Store(t.Context(), 3)
			left, err := r.Close(t.Context())
			for _, err := range []error{refused, err} {
				text := fmt.Sprint(err)
				if !strings.Contains(text, cause) || !strings.Contains(text, "interval_test.go") || errors.Is(err, failure) != strings.HasSuffix(cause, "full") {
					t.Errorf("got %v", err)
				}
			}
			if !slices.Equal(left, []int{1, 2}) {
				t.Errorf("Close handed back %v", left)
			}
		})
	}
}

func TestDoneComesBeforeCloseHasDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := testkit.Must(backpressure.NewReceiver(base, nil, func(context.Context, []int) error { time.Sleep(time.Hour); return nil }))
		testkit.OK(r.Store(t.Context(), 1))
		time.AfterFunc(time.Second, func() { testkit.Must(r.Close(context.Background())) })
		testkit.Near(t, "time until Done", testkit.Timed(func() { <-r.Done() }), time.Second, 0)
		testkit.Must(r.Close(t.Context()))
	})
}

func TestADecisionDoesNotPrintItemsAsBytes(t *testing.T) {
	d := backpressure.Decision{Batch: backpressure.Batch{Size: 7, Processing: time.Second}, Estimate: 1024.4, Rate: 1024, Interval: base}
	if got, want := fmt.Sprintf("%+v", d), "batch of 7 took 1s after a delay of 0s; estimate 1024/s, rate 1024/s, interval 250ms"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := (backpressure.Decision{Rate: throttle.Unlimited}).String(); !strings.Contains(got, "rate unlimited") {
		t.Errorf("got %q", got)
	}
}

func TestBadMaximumIntervals(t *testing.T) {
	for d, cause := range map[time.Duration]string{0: "not positive", -1: "not positive", base - 1: "below the interval"} {
		_, err := backpressure.NewReceiver(base, nil, func(context.Context, []int) error { return nil }, backpressure.WithMaxInterval(d))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v: got %v, want %s", d, err, cause)
		}
	}
}
