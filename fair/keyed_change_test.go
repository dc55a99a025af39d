package fair_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
	"github.com/throttle/throttle/period"
)

func TestAKeyWhoseRateOrWeightWasSetStaysUntilDelete(t *testing.T) {
	group := fair.New(newBucket(throttle.MB))
	for name, c := range map[string]struct {
		make   func() throttle.Limiter
		change func(throttle.Limiter) error
	}{
		"a bucket": {
			func() throttle.Limiter { return newBucket(1000) },
			func(lim throttle.Limiter) error { return lim.(*bucket.Limiter).SetRate(10) },
		},
		"a period": {
			func() throttle.Limiter { return testkit.Must(period.New(1000)) },
			func(lim throttle.Limiter) error { return lim.(*period.Limiter).SetRate(10) },
		},
		"a share": {
			func() throttle.Limiter { return share(group, 1) },
			func(lim throttle.Limiter) error { return lim.(*fair.Share).SetWeight(5) },
		},
		"the ceiling of nice": {
			func() throttle.Limiter { return testkit.Must(nice.New(throttle.MB)) },
			func(lim throttle.Limiter) error { return lim.(*nice.Limiter).SetRate(1000) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := newTable(c.make)
			k.Get(0)
			lim, _ := k.Lookup(0)
			testkit.OK(c.change(lim))
			if k.flood(); k.forgets() {
				t.Error("it was forgotten")
			}
			if k.Delete(0); !k.forgets() {
				t.Error("it was kept after Delete")
			}
		})
	}
}

func TestWhatAConstructorOrNiceSetsKeepsNoKey(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := newTable(func() throttle.Limiter {
			lim := testkit.Must(nice.New(throttle.GB))
			testkit.OK(lim.SetRate(throttle.MB))
			return lim
		})
		k.Get(0)
		lim, _ := k.Lookup(0)
		before := throttle.StateOf(lim).Rate
		for i := range 100 {
			lim.(*nice.Limiter).Observe(time.Duration(1+i*10) * time.Millisecond)
			testkit.OK(throttle.WaitN(t.Context(), lim, 1000))
			time.Sleep(20 * time.Millisecond)
		}
		if after := throttle.StateOf(lim).Rate; after >= before {
			t.Fatalf("nice went from %v to %v, want it to give way", before, after)
		}
		time.Sleep(time.Hour)
		if !k.forgets() {
			t.Error("it was kept")
		}
	})
}

func TestLookupWaitsForTheConstructor(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	k := fair.NewKeyed(func(int) (throttle.Limiter, error) {
		close(entered)
		<-release
		return bucket.New(1000)
	})
	go k.Get(0)
	<-entered
	time.AfterFunc(20*time.Millisecond, func() { close(release) })
	if _, ok := k.Lookup(0); !ok {
		t.Error("the key was not found")
	}
}
