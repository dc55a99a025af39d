package fair_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

// An observer is a user's wrapper with Unwrap.
type observer struct {
	throttle.Limiter
	takes, emptyTakes, bytes atomic.Int64
}

func (o *observer) Unwrap() throttle.Limiter { return o.Limiter }

func (o *observer) Take(ctx context.Context, n int) (int, error) {
	if o.takes.Add(1); n <= 0 {
		o.emptyTakes.Add(1)
	}
	granted, err := o.Limiter.Take(ctx, n)
	o.bytes.Add(int64(granted))
	return granted, err
}

func (o *observer) Charge(n int) { o.Limiter.Charge(n); o.bytes.Add(int64(max(n, 0))) }
func (o *observer) Refund(n int) { o.Limiter.Refund(n); o.bytes.Add(-int64(max(n, 0))) }

func TestConformanceOfAWrapperWithUnwrap(t *testing.T) {
	testkit.Simulation(t)
	conforms(t, func(lim throttle.Limiter) throttle.Limiter {
		return throttle.Chain(&observer{Limiter: lim}, newBucket(throttle.Unlimited))
	})
}

func TestKeyedAsksTheLimiterInsideAWrapper(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := newTable(func() throttle.Limiter { return &observer{Limiter: newBucket(1000, bucket.WithBurst(10_000))} })
		k.Get(0).Charge(9999)
		time.Sleep(9 * time.Second)
		if k.forgets() {
			t.Error("it was forgotten with a second still to earn")
		}
		time.Sleep(1100 * time.Millisecond)
		if !k.forgets() {
			t.Error("it was kept with nothing to earn")
		}
		found, _ := k.Lookup(0)
		own := found.(*observer)
		k.flood()
		runtime.GC()
		if own.Limiter.(*bucket.Limiter).Pause(); k.forgets() {
			t.Error("it was forgotten during a pause")
		}
		testkit.Near(t, "calls of Take", own.takes.Load(), 0, 0)
	})
}

func TestAWrapperWithUnwrapSeesEveryByteAndKeepsItsBound(t *testing.T) {
	testkit.Simulation(t)
	const r = 100 * throttle.KB
	synctest.Test(t, func(t *testing.T) {
		total, own := newBucket(throttle.MB), &observer{Limiter: newBucket(r)}
		lim := throttle.Chain(asKey(own), share(fair.New(total), 1))
		var sink testkit.Meter
		ctx, cancel := context.WithCancel(t.Context())
		total.Pause() // the writers now collect grants of their own limiter
		for range 500 {
			keepWriting(ctx, t, &sink, lim, 32*throttle.KiB)
		}
		time.Sleep(5 * time.Second)
		total.Resume()
		time.Sleep(5 * time.Second)
		cancel()
		synctest.Wait()
		testkit.Within(t, "the busiest second", sink.Peak(time.Second), r*9/10, r*115/100)
		testkit.Near(t, "bytes that the wrapper saw", own.bytes.Load(), sink.Total(), 0)
		testkit.Near(t, "calls of Take for nothing", own.emptyTakes.Load(), 0, 0)
	})
}

// A pointer unwraps to any limiter, while its bytes go to the one that it embeds.
type pointer struct {
	throttle.Limiter
	to throttle.Limiter
}

func (p *pointer) Unwrap() throttle.Limiter { return p.to }

func TestAnUnwrapThatLeadsNowhereIsIgnored(t *testing.T) {
	for name, link := range map[string]func(p *pointer){
		"nil":     func(*pointer) {},
		"itself":  func(p *pointer) { p.to = p },
		"a cycle": func(p *pointer) { p.to = &pointer{to: p} },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			k := newTable(func() throttle.Limiter {
				p := &pointer{Limiter: newBucket(100_000)}
				link(p)
				return p
			})
			gets(t, map[*stream]float64{start(t, k.Get(0), 1000, 0): 100_000})
		})
	}
}
