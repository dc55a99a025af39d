// Package limitertest is the conformance suite that every throttle.Limiter of this module passes, in virtual time.
package limitertest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A Control steers the limiter under test, or the one behind it.
type Control interface {
	SetRate(throttle.Rate) error
	Pause()
	Resume()
}

// A Subject describes one kind of limiter.
type Subject struct {
	// New makes a limiter. Its Control is nil if it cannot be steered, and the tests of that are then left out.
	New func(t *testing.T, rate throttle.Rate) (throttle.Limiter, Control)
	// Burst is the most that it may grant beyond rate × T in any window T.
	Burst func(rate throttle.Rate) int64
	// Step is how long it may take to notice that a grant is due, such as a period.
	Step time.Duration
	// LongWait is how long the suite waits to see that nothing is granted. The default of an hour costs nothing in
	// virtual time, unless the limiter keeps calling a server meanwhile.
	LongWait time.Duration
	// PaysLater is set if a whole request is granted before it is paid for.
	PaysLater bool
	// Reserves is set if waiters keep their times when one ahead of them leaves.
	Reserves bool
	// Exempt names the tests that do not apply, each with the reason.
	Exempt map[string]string
}

const rate = 100 * throttle.KB

// A trial is one limiter at the suite's rate, in one test.
type trial struct {
	*testing.T
	Subject
	lim     throttle.Limiter
	control Control
}

// Run puts a subject through the suite.
func Run(t *testing.T, s Subject) {
	s.LongWait = cmp.Or(s.LongWait, time.Hour)
	for name, test := range map[string]func(trial){
		"a grant is from 1 to n":                      trial.grantSize,
		"zero and less do nothing":                    trial.nothing,
		"an ended context takes nothing":              trial.endedContext,
		"a busy stream gets the whole rate":           trial.wholeRate,
		"idle time earns one burst":                   trial.idle,
		"a cancel is seen at once":                    trial.cancel,
		"cancelled waiters cost nothing":              trial.cancelledWaiters,
		"waiters are served in order":                 trial.order,
		"later callers wait for a charge":             trial.charge,
		"a refund can be spent, up to one burst":      trial.refund,
		"huge numbers give no free credit":            trial.huge,
		"a higher rate reaches a waiter":              trial.raise,
		"a lower rate reaches a waiter":               trial.lower,
		"a pause holds everyone and earns nothing":    trial.pause,
		"changing the rate to and fro earns nothing":  trial.toggle,
		"a rate of zero or less is refused":           trial.badRate,
		"unlimited frees waiters and caps the chunks": trial.unlimited,
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			if reason := s.Exempt[name]; reason != "" {
				t.Skip(reason)
			}
			lim, control := s.New(t, rate)
			test(trial{t, s, lim, control})
		})
	}
	t.Run("no window holds more than the bound", func(t *testing.T) { CheckBound(t, s) })
}

// slack is the tolerance of a duration: a burst, a step and a chunk or two.
func (t trial) slack() time.Duration {
	return time.Duration(t.Burst(rate))*time.Second/rate + t.Step + 25*time.Millisecond
}

// move takes n bytes as a wrapper does, and returns how many it got before ctx ended.
func (t trial) move(ctx context.Context, n int) (got int) {
	for got < n {
		granted, err := t.lim.Take(ctx, min(n-got, t.lim.Chunk()))
		if err != nil {
			break
		}
		got += granted
	}
	return got
}

// takes checks that n bytes take about want.
func (t trial) takes(n int, want time.Duration) {
	t.Helper()
	got := testkit.Timed(func() { t.move(t.Context(), n) })
	testkit.Within(t, "time", got, want-t.slack(), want+t.slack())
}

// block puts the limiter into debt for about d.
func (t trial) block(d time.Duration) { t.lim.Charge(int(t.Burst(rate) + int64(d*rate/time.Second))) }

func (t trial) steered() Control {
	if t.control == nil {
		t.Skip("this limiter has no SetRate or Pause")
	}
	return t.control
}

func (t trial) grantSize() {
	for _, n := range []int{1, 2, 999, 1000, 1001, 1 << 20} {
		testkit.Within(t, "grant", testkit.Must(t.lim.Take(t.Context(), n)), 1, n)
		testkit.Within(t, "chunk", t.lim.Chunk(), 1, max(rate/100, callsize.Saved))
	}
}

func (t trial) nothing() {
	for _, n := range []int{0, -1, math.MinInt} {
		t.lim.Charge(n)
		t.lim.Refund(n)
		if got, err := t.lim.Take(testkit.For(t, time.Nanosecond), n); got != 0 || err != nil {
			t.Errorf("Take(%d) = %d, %v, want 0 at once", n, got, err)
		}
	}
	t.takes(5*rate, 5*time.Second)

	for range 10 {
		go t.move(t.Context(), math.MaxInt)
	}
	synctest.Wait()
	if d := testkit.Timed(func() { testkit.Must(t.lim.Take(t.Context(), 0)) }); d != 0 {
		t.Errorf("Take(0) waited %v behind other callers", d)
	}
}

func (t trial) endedContext() {
	time.Sleep(time.Minute)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, n := range []int{0, 1, rate} {
		if got, err := t.lim.Take(ctx, n); got != 0 || !errors.Is(err, context.Canceled) {
			t.Errorf("Take(%d) = %d, %v, want 0, context.Canceled", n, got, err)
		}
	}
}

func (t trial) wholeRate() {
	testkit.Simulation(t)
	t.takes(100*rate, 100*time.Second)
}

func (t trial) idle() {
	t.move(t.Context(), 10)
	time.Sleep(time.Hour)
	testkit.Within(t, "bytes at once", int64(t.move(testkit.For(t, time.Nanosecond), math.MaxInt)), 1, t.bound(0))
}

// bound is the most that one stream may move in d.
func (t trial) bound(d time.Duration) int64 {
	most := t.Burst(rate) + int64(d*rate/time.Second)
	if t.PaysLater {
		most += int64(t.lim.Chunk())
	}
	return most
}

func (t trial) cancel() {
	t.block(time.Minute)
	for _, n := range []int{0, 1, rate} {
		start := time.Now()
		got, err := t.lim.Take(testkit.For(t, 7*time.Millisecond), n)
		if d := time.Since(start); got != 0 || !errors.Is(err, context.DeadlineExceeded) || d != 7*time.Millisecond {
			t.Errorf("Take(%d) = %d, %v after %v, want the context's error after 7ms", n, got, err, d)
		}
	}
}

func (t trial) cancelledWaiters() {
	if t.Reserves {
		t.Skip("this limiter keeps reservations")
	}
	next := func(t trial, waiters int) time.Duration {
		t.block(time.Second)
		return testkit.Timed(func() {
			for i := range waiters {
				go t.move(testkit.For(t, time.Duration(i+1)*time.Millisecond), rate)
				synctest.Wait()
			}
			t.move(t.Context(), 100)
		})
	}
	with := next(t, 10)
	t.lim, _ = t.New(t.T, rate)
	testkit.Near(t, "wait behind ten cancelled callers", with, next(t, 0), 0)
}

func (t trial) order() {
	t.block(time.Second)
	var wg sync.WaitGroup
	served := make([]time.Time, 200)
	for i := range served {
		wg.Go(func() {
			testkit.Must(t.lim.Take(t.Context(), []int{500, 500, 1}[i%3]))
			served[i] = time.Now()
		})
		synctest.Wait()
	}
	wg.Wait()
	if !slices.IsSortedFunc(served, time.Time.Compare) || !served[0].Before(served[len(served)-1]) {
		t.Errorf("served at %v, want one after another", served)
	}
}

func (t trial) charge() {
	for _, n := range []int{0, 1} {
		time.Sleep(time.Minute) // time that passed before a charge must not pay for it
		if d := testkit.Timed(func() { t.lim.Charge(10 * rate) }); d != 0 {
			t.Errorf("Charge waited %v", d)
		}
		time.Sleep(4 * time.Second)
		got := testkit.Timed(func() { testkit.Must(t.lim.Take(t.Context(), n)) })
		testkit.Within(t, "wait", got, 6*time.Second-t.slack(), 6*time.Second+t.slack())
	}
}

func (t trial) refund() {
	t.move(t.Context(), 10*rate)
	t.lim.Refund(10 * rate)
	testkit.Within(t, "bytes at once", int64(t.move(testkit.For(t, time.Nanosecond), math.MaxInt)), rate/100, t.bound(0))
}

func (t trial) huge() {
	testkit.Simulation(t)
	t.lim.Refund(math.MaxInt)
	t.lim.Refund(math.MaxInt)
	t.takes(5*rate, 5*time.Second)
	for range 3 {
		t.lim.Charge(math.MaxInt)
	}
	if got := t.move(testkit.For(t, t.LongWait), 1); got != 0 {
		t.Errorf("a byte was granted within %v of a huge charge", t.LongWait)
	}
}

func (t trial) raise() {
	control := t.steered()
	t.block(time.Minute)
	time.AfterFunc(10*time.Millisecond, func() { testkit.OK(control.SetRate(100_000 * rate)) })
	got := testkit.Timed(func() { t.move(t.Context(), rate) })
	testkit.Within(t, "time", got, 10*time.Millisecond, 12*time.Millisecond)
}

func (t trial) lower() {
	testkit.Simulation(t)
	control := t.steered()
	for range 20 {
		go t.move(t.Context(), math.MaxInt)
	}
	time.Sleep(time.Second + time.Millisecond)
	testkit.OK(control.SetRate(rate / 100))
	// Had the twenty kept the size of their requests, a turn would take ten seconds or more.
	got := testkit.Timed(func() { t.move(t.Context(), 1) })
	limit := time.Second + t.Step
	if t.PaysLater {
		limit = 25 * time.Second // they do keep it
	}
	testkit.Within(t, "wait for a turn", got, 0, limit)
	testkit.Within(t, "bytes in 100 s", int64(t.move(testkit.For(t, 100*time.Second), math.MaxInt)), 1, rate)
}

func (t trial) pause() {
	control := t.steered()
	time.Sleep(time.Minute)
	t.move(t.Context(), 1)
	control.Pause()
	control.Pause()
	for _, n := range []int{0, 1} {
		if _, err := t.lim.Take(testkit.For(t, t.LongWait), n); err == nil {
			t.Errorf("Take(%d) succeeded during a pause", n)
		}
	}
	control.Resume()

	t.block(time.Second)
	time.AfterFunc(time.Millisecond, control.Pause)
	time.AfterFunc(time.Millisecond+t.LongWait, control.Resume)
	t.takes(5*rate, t.LongWait+6*time.Second+time.Duration(t.Burst(rate))*time.Second/rate/2)
}

func (t trial) toggle() {
	testkit.Simulation(t)
	control := t.steered()
	var got int64
	for range 1000 {
		testkit.OK(control.SetRate(1))
		control.Pause()
		control.Resume()
		testkit.OK(control.SetRate(rate))
		got += int64(t.move(testkit.For(t, time.Millisecond), math.MaxInt))
	}
	testkit.Within(t, "bytes", got, 0, t.bound(time.Second))
}

func (t trial) badRate() {
	for _, bad := range []throttle.Rate{0, -1, math.MinInt64} {
		if t.steered().SetRate(bad) == nil {
			t.Errorf("SetRate(%d) succeeded", bad)
		}
	}
	t.takes(5*rate, 5*time.Second)
}

func (t trial) unlimited() {
	control := t.steered()
	t.block(time.Minute)
	time.AfterFunc(time.Millisecond, func() { testkit.OK(control.SetRate(throttle.Unlimited)) })
	testkit.Near(t, "time", testkit.Timed(func() { t.move(t.Context(), math.MaxInt32) }), time.Millisecond, 0)
	testkit.Within(t, "chunk", t.lim.Chunk(), 64*throttle.KiB, 8*throttle.MiB)

	time.Sleep(time.Minute)
	testkit.OK(control.SetRate(rate))
	t.takes(5*rate, 5*time.Second)
}
