package backpressure_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

type sparkStep struct {
	Op           string
	TimeMS       int64 `json:"time_ms"`
	Elements     int64
	ProcessingMS int64 `json:"processing_ms"`
	SchedulingMS int64 `json:"scheduling_ms"`
	Rate         *float64
	Published    *int64
	Limit        int64
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (s sparkStep) batch() backpressure.Batch {
	return backpressure.Batch{
		Finished: time.UnixMilli(s.TimeMS), Size: s.Elements, Processing: ms(s.ProcessingMS), SchedulingDelay: ms(s.SchedulingMS),
	}
}

func TestPIDGivesSparksEstimates(t *testing.T) {
	type scenario struct {
		Name, Error string
		IntervalMS  int64   `json:"batch_interval_ms"`
		MinRate     float64 `json:"min_rate"`
		backpressure.Gains
		Steps []sparkStep
	}
	for _, s := range testkit.Lines[scenario](t, "testdata/spark_pid.jsonl") {
		t.Run(s.Name, func(t *testing.T) {
			pid, err := backpressure.NewPID(ms(s.IntervalMS), s.Gains, s.MinRate)
			if (err != nil) != (s.Error != "") {
				t.Fatalf("NewPID: %v, and Spark's error was %q", err, s.Error)
			}
			tolerance := 0.0
			for _, step := range s.Steps {
				got, ok := pid.Estimate(step.batch())
				switch {
				case ok != (step.Rate != nil):
					t.Fatalf("at %d ms: got an estimate: %v", step.TimeMS, ok)
				case ok && step.SchedulingMS < 0:
					// Without a delay, these gains give the measured rate. Later steps differ from Spark's by rounding.
					tolerance = 1e-12
					testkit.Near(t, "rate", got, float64(step.Elements)*1000/float64(step.ProcessingMS), tolerance)
				case ok:
					testkit.Near(t, "rate", got, *step.Rate, tolerance)
				}
			}
		})
	}
}

func TestPIDRefusesWhatIsNotANumber(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		for _, g := range []backpressure.Gains{{Proportional: bad}, {Integral: bad}, {Derivative: bad}} {
			if _, err := backpressure.NewPID(time.Second, g, 1); err == nil {
				t.Errorf("%+v was accepted", g)
			}
		}
		if _, err := backpressure.NewPID(time.Second, backpressure.DefaultGains(), bad); err == nil {
			t.Errorf("a minimum of %v was accepted", bad)
		}
	}
}

func TestControllerSetsSparksLimits(t *testing.T) {
	type scenario struct {
		Name, Error  string
		IntervalMS   int64    `json:"batch_interval_ms"`
		Max          *int64   `json:"max_rate"`
		Initial      *int64   `json:"initial_rate"`
		Min          *float64 `json:"min_rate"`
		Proportional *float64
		Enabled      *bool `json:"backpressure_enabled"`
		InitialLimit int64 `json:"initial_limit"`
		Steps        []sparkStep
	}
	// Spark settles these in silence. Here they are an error, and the scenario goes on with the setting mended.
	contradictions := map[string]struct {
		cause string
		mend  func(*scenario)
	}{
		"initial_clamped_to_max":  {"initial rate 500 is above maximum rate 100", func(s *scenario) { s.Initial = nil }},
		"random_feedback_04":      {"is above maximum", func(s *scenario) { s.Initial = nil }},
		"max_rate_beats_min_rate": {"minimum rate 100 is above maximum rate 20", func(s *scenario) { s.Min = nil }},
		"random_feedback_00": {"is below minimum", func(s *scenario) {
			s.Initial, s.InitialLimit, s.Steps[0].Limit = nil, math.MaxInt64, math.MaxInt64
		}},
	}
	defects := map[string]func(*scenario){
		"initial_applies_with_backpressure_off": func(s *scenario) { s.InitialLimit = math.MaxInt64 },
		"estimate_below_one_is_dropped":         func(s *scenario) { s.Steps[1].Limit, s.Steps[2].Limit = 1, 1 },
	}
	build := func(s scenario, lim *bucket.Limiter) (*backpressure.Controller, error) {
		opts, floor := []backpressure.Option{backpressure.WithEnabled(s.Enabled == nil || *s.Enabled)}, 100.0
		if s.Max != nil {
			opts = append(opts, backpressure.WithMaxRate(throttle.Rate(*s.Max)))
		}
		if s.Initial != nil {
			opts = append(opts, backpressure.WithInitialRate(throttle.Rate(*s.Initial)))
		}
		if s.Min != nil {
			floor = *s.Min
			opts = append(opts, backpressure.WithMinRate(throttle.Rate(math.Ceil(floor))))
		}
		if s.Proportional != nil {
			gains := backpressure.Gains{Proportional: *s.Proportional, Integral: 0.2}
			opts = append(opts, backpressure.WithEstimator(testkit.Must(backpressure.NewPID(ms(s.IntervalMS), gains, floor))))
		}
		return backpressure.NewController(lim, ms(s.IntervalMS), opts...)
	}
	for _, s := range testkit.Lines[scenario](t, "testdata/spark_receiver.jsonl") {
		t.Run(s.Name, func(t *testing.T) {
			lim := testkit.Must(bucket.New(1))
			if c, ok := contradictions[s.Name]; ok {
				if _, err := build(s, lim); err == nil || !strings.Contains(err.Error(), c.cause) {
					t.Errorf("got %v, want an error with %q", err, c.cause)
				}
				c.mend(&s)
			}
			if correct := defects[s.Name]; correct != nil {
				correct(&s)
			}
			c, err := build(s, lim)
			if (err != nil) != (s.Error != "") {
				t.Fatalf("NewController: %v, and Spark's error was %q", err, s.Error)
			} else if err != nil {
				return
			}
			checkLimit(t, lim.Rate(), s.InitialLimit)
			for _, step := range s.Steps {
				if step.Op == "batch" {
					testkit.OK(c.Observe(step.batch()))
				} else {
					testkit.OK(c.Update(throttle.Rate(*step.Rate)))
				}
				checkLimit(t, lim.Rate(), step.Limit)
				if step.Published != nil && *step.Published > 0 && s.Max == nil {
					testkit.Near(t, "rate", int64(lim.Rate()), *step.Published, 0)
				}
			}
		})
	}
}

// checkLimit compares a rate with Spark's report of it, which goes through two divisions and can lose 1.
func checkLimit(t *testing.T, got throttle.Rate, reported int64) {
	t.Helper()
	if int64(got) != reported && int64(1e6/(1e6/float64(got))) != reported {
		t.Errorf("the rate is %d, and Spark reported %d", got, reported)
	}
}
