package throttle_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func newBucket(r throttle.Rate, opts ...bucket.Option) *bucket.Limiter {
	return testkit.Must(bucket.New(r, opts...))
}

func TestChainConforms(t *testing.T) {
	limitertest.Run(t, limitertest.Subject{
		New: func(_ *testing.T, r throttle.Rate) (throttle.Limiter, limitertest.Control) {
			total := newBucket(r)
			return throttle.Chain(newBucket(throttle.Unlimited), nil, total), total
		},
		Burst: func(r throttle.Rate) int64 { return int64(r) / 20 },
	})
}

func TestChain(t *testing.T) {
	for name, rates := range map[string][2]throttle.Rate{
		"the first binds": {throttle.MB, 3 * throttle.MB},
		"the last binds":  {3 * throttle.MB, throttle.MB},
		"both bind":       {throttle.MB, throttle.MB},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			first, last := newBucket(rates[0]), newBucket(rates[1])
			took := testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), throttle.Chain(first, last), 5*throttle.MB)) })
			testkit.Near(t, "time", took, 5*time.Second, 0.003)
			testkit.Near(t, "bytes of the first link", first.Stats().Bytes, 5*throttle.MB, 0)
			testkit.Near(t, "bytes of the last link", last.Stats().Bytes, 5*throttle.MB, 0)
		})
	}
	testkit.Virtual(t, "a failed link refunds the earlier ones", func(t *testing.T) {
		first, last := newBucket(throttle.MB), newBucket(throttle.MB)
		last.Pause()
		if _, err := throttle.Chain(first, last).Take(testkit.For(t, time.Second), 100); err == nil {
			t.Error("a paused link granted")
		}
		testkit.Near(t, "bytes of the first link", first.Stats().Bytes, 0, 0)
	})
	testkit.Virtual(t, "no links limit nothing", func(t *testing.T) {
		for _, lim := range []throttle.Limiter{nil, throttle.Chain(), throttle.Chain(nil, nil)} {
			testkit.Near(t, "time", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, throttle.GB)) }), 0, 0)
		}
	})
}

// An embedding limiter has all the methods of a bucket, and a Take of its own.
type embedding struct {
	*bucket.Limiter
	taken int
}

func (e *embedding) Take(_ context.Context, n int) (int, error) {
	e.taken += n
	return n, nil
}

func TestATypeThatEmbedsOneOfOursSeesEveryByte(t *testing.T) {
	for _, inner := range []*bucket.Limiter{newBucket(throttle.Unlimited), new(bucket.Limiter), nil} {
		lim := &embedding{Limiter: inner}
		for range 3 {
			testkit.Must(throttle.NewWriter(io.Discard, lim).Write(make([]byte, 10)))
		}
		testkit.Near(t, "bytes", lim.taken, 30, 0)
	}
}

func TestRefundsNeverLowerACounter(t *testing.T) {
	for _, lim := range []interface {
		throttle.Limiter
		Stats() throttle.Stats
	}{newBucket(throttle.Unlimited), share(fair.New(nil))} {
		testkit.Must(lim.Take(t.Context(), 100))
		for _, want := range []throttle.Stats{{Bytes: 40, Refunded: 60}, {Refunded: 100}} {
			if lim.Refund(60); lim.Stats() != want {
				t.Errorf("%T has %+v, want %+v", lim, lim.Stats(), want)
			}
		}
	}
}

func TestStateOf(t *testing.T) {
	slow, paused := newBucket(1000), newBucket(5000)
	paused.Pause()
	unknown := throttle.State{Rate: throttle.Unlimited}
	for name, c := range map[string]struct {
		lim  throttle.Limiter
		want throttle.State
	}{
		"nil":          {nil, unknown},
		"a nil bucket": {(*bucket.Limiter)(nil), unknown},
		"a bucket":     {paused, throttle.State{Rate: 5000, Paused: true}},
		"a chain":      {throttle.Chain(paused, slow), throttle.State{Rate: 1000, Paused: true}},
		"a share":      {share(fair.New(slow)), throttle.State{Rate: 1000}},
		"Unwrap":       {&counted{Limiter: paused}, throttle.State{Rate: 5000, Paused: true}},
		"no Unwrap":    {&embedding{Limiter: paused}, unknown},
		"both kinds":   {throttle.Chain(&embedding{Limiter: paused}, slow), throttle.State{Rate: 1000}},
		"x/time":       {throttle.Adapt(rate.NewLimiter(700, 1)), throttle.State{Rate: 700}},
	} {
		if got := throttle.StateOf(c.lim); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAdaptConforms(t *testing.T) {
	limitertest.Run(t, limitertest.Subject{
		New: func(_ *testing.T, r throttle.Rate) (throttle.Limiter, limitertest.Control) {
			return throttle.Adapt(rate.NewLimiter(rate.Limit(r), 4096)), nil
		},
		Burst:    func(throttle.Rate) int64 { return 4096 },
		Reserves: true,
	})
}

func TestAdapt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := rate.NewLimiter(1000, 100)
		lim := throttle.Adapt(shared)
		testkit.OK(throttle.WaitN(t.Context(), lim, 100))
		lim.Refund(30)
		testkit.Near(t, "tokens after a refund", shared.Tokens(), 30, 0)

		shared.SetLimit(0)
		if _, err := lim.Take(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "limit 0") {
			t.Errorf("got %v, want an error that names the limit", err)
		}
		testkit.Near(t, "grant at Inf", testkit.Must(throttle.Adapt(rate.NewLimiter(rate.Inf, 0)).Take(t.Context(), throttle.GB)), throttle.GB, 0)
	})
}

// A yielding limiter lets other goroutines run between a look at its tokens and the answer.
type yielding struct{ *rate.Limiter }

func (y yielding) TokensAt(at time.Time) float64 {
	tokens := y.Limiter.TokensAt(at)
	for range 100 {
		runtime.Gosched()
	}
	return tokens
}

func TestAdaptRefundsNothingBehindAWaiter(t *testing.T) {
	// The waiter gets 1 byte, so the burst of 100 is not whole again until 1 ms after that.
	check := func(t *testing.T, refund func(lim throttle.Limiter)) {
		lim := throttle.Adapt(yielding{rate.NewLimiter(1000, 100)})
		testkit.OK(throttle.WaitN(t.Context(), lim, 100))
		granted := make(chan time.Time, 1)
		go func() {
			testkit.Must(lim.Take(t.Context(), 1))
			granted <- time.Now()
		}()
		refund(lim)
		at := <-granted
		testkit.OK(throttle.WaitN(t.Context(), lim, 100))
		testkit.Within(t, "time from the waiter to a whole burst", time.Since(at), 999*time.Microsecond, time.Second)
	}
	testkit.Virtual(t, "that lacks less than a byte", func(t *testing.T) {
		check(t, func(lim throttle.Limiter) {
			time.Sleep(500 * time.Microsecond)
			lim.Refund(100)
		})
	})
	testkit.Virtual(t, "that comes during the refund", func(t *testing.T) {
		check(t, func(lim throttle.Limiter) { lim.Refund(100) })
	})
}

func TestAdaptRefundsAfterAWaitThatWasRounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := rate.NewLimiter(777, 100)
		lim := throttle.Adapt(shared)
		for range 1000 {
			shared.ReserveN(time.Now(), max(0, int(shared.Tokens())))
			lim.Refund(testkit.Must(lim.Take(t.Context(), 5)))
			testkit.Within(t, "tokens", shared.Tokens(), 4.9, 6)
		}
	})
}

func TestABrokenLimiterIsAnErrorNotAHang(t *testing.T) {
	for _, grant := range []int{-1, 0, 11} {
		lim := streamtest.Custom{Limiter: throttle.Chain(), TakeFunc: func(context.Context, int) (int, error) { return grant, nil }}
		_, err := throttle.NewWriter(io.Discard, lim).Write(make([]byte, 10))
		if err == nil || throttle.WaitN(t.Context(), lim, 10) == nil {
			t.Errorf("a grant of %d for 10 bytes was accepted", grant)
		}
	}
}

func TestACustomLimiterSeesTheContextEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := streamtest.Custom{Limiter: throttle.Chain(), TakeFunc: func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}}
		_, err := throttle.NewWriter(io.Discard, lim, throttle.WithContext(testkit.For(t, time.Second))).Write([]byte{1})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestALimitersEOFIsNotTheEndOfTheStream(t *testing.T) {
	lim := streamtest.Custom{Limiter: throttle.Chain(), TakeFunc: func(context.Context, int) (int, error) { return 0, io.EOF }}
	for way, copier := range streamtest.Copiers {
		if _, err := copier(io.Discard, strings.NewReader("data"), lim); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: the copy ended with %v", way, err)
		}
	}
}
