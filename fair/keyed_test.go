package fair_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func TestKeyedConformance(t *testing.T) {
	testkit.Simulation(t)
	conforms(t, func(lim throttle.Limiter) throttle.Limiter {
		return fair.NewKeyed(func(int) (throttle.Limiter, error) { return lim, nil }).Get(0)
	})
}

// A table counts how often the limiter of key zero is made. All other keys have none.
type table struct {
	*fair.Keyed[int]
	made, last int
}

func newTable(newLimiter func() throttle.Limiter) *table {
	k := new(table)
	k.Keyed = fair.NewKeyed(func(key int) (throttle.Limiter, error) {
		if key != 0 {
			return nil, nil
		}
		k.made++
		return newLimiter(), nil
	})
	return k
}

func (k *table) flood() {
	for range 3000 {
		k.last++
		k.Get(k.last)
	}
}

// forgets reports whether a flood of other keys makes the table forget key zero.
func (k *table) forgets() bool {
	k.flood()
	runtime.GC()
	before := k.made
	k.Get(0)
	return k.made > before
}

func TestAKeyIsForgottenOnlyWhenThatEarnsNothing(t *testing.T) {
	testkit.Simulation(t)
	for name, newLimiter := range map[string]func(total throttle.Limiter) throttle.Limiter{
		"a debt":  func(throttle.Limiter) throttle.Limiter { return newBucket(1000) },
		"a burst": func(throttle.Limiter) throttle.Limiter { return newBucket(1000, bucket.WithBurst(10_000)) },
		"a start": func(throttle.Limiter) throttle.Limiter {
			return newBucket(1000, bucket.WithBurstTime(time.Minute), bucket.WithInitial(60_000))
		},
		"a budget": func(throttle.Limiter) throttle.Limiter {
			return testkit.Must(period.New(1000, period.WithPeriod(10*time.Second)))
		},
		"x/time": func(throttle.Limiter) throttle.Limiter { return throttle.Adapt(rate.NewLimiter(1000, 10_000)) },
		"a chain with a busy total": func(total throttle.Limiter) throttle.Limiter {
			return throttle.Chain(newBucket(1000, bucket.WithBurst(10_000)), share(fair.New(total), 1))
		},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			total := newBucket(throttle.MB, bucket.WithBurst(100_000))
			start(t, total, throttle.MiB, 0)
			time.Sleep(time.Second)
			k := newTable(func() throttle.Limiter { return newLimiter(total) })
			k.Get(0).Charge(9999)
			time.Sleep(9 * time.Second)
			if k.forgets() {
				t.Error("it was forgotten with a second still to earn")
			}
			time.Sleep(1100 * time.Millisecond)
			if !k.forgets() {
				t.Error("it was kept with nothing to earn")
			}
		})
	}
}

func TestAKeyInUseKeepsItsLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var own *bucket.Limiter
		k := newTable(func() throttle.Limiter { own = newBucket(1000); return own })
		held := k.Get(0)
		if k.forgets() {
			t.Error("it was forgotten while an idle connection held it")
		}
		k.flood()
		held.Charge(1000)
		if k.forgets() {
			t.Error("it was forgotten with the debt that the connection left")
		}
		time.Sleep(time.Hour)
		if own.Pause(); k.forgets() {
			t.Error("it was forgotten during a pause")
		}
	})
}

func TestAMillionKeys(t *testing.T) {
	testkit.Simulation(t)
	keys := 1_000_000
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		keys /= 5 // all of them would take half a minute; make test-newest runs them without the race detector
	}
	synctest.Test(t, func(t *testing.T) {
		k := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(throttle.Unlimited) })
		before := testkit.Heap()
		for key := range keys {
			if testkit.Must(k.Get(key).Take(t.Context(), 1)); key%20_000 == 0 {
				runtime.GC() // keys stay until a collection, whose own pace depends on the heap of earlier tests
			}
		}
		testkit.Within(t, "heap", testkit.Heap()-before, -throttle.MB, 8*throttle.MB)
		runtime.KeepAlive(k)
	})
}

func TestEveryoneWhoUsesAKeySharesItsLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int32
		k := fair.NewKeyed(func(string) (throttle.Limiter, error) {
			made.Add(1)
			return bucket.New(1000)
		})
		var wg sync.WaitGroup
		took := testkit.Timed(func() {
			for i := range 20 {
				wg.Go(func() { testkit.OK(throttle.WaitN(t.Context(), k.Get([]string{"a", "b"}[i%2]), 100)) })
			}
			wg.Wait()
		})
		testkit.Near(t, "time", took, time.Second, 0)
		testkit.Near(t, "limiters made", int(made.Load()), 2, 0)
	})
}

func TestAKeyWhoseLimiterCannotBeMadeGrantsNothing(t *testing.T) {
	cause := io.ErrUnexpectedEOF
	k := fair.NewKeyed(func(string) (throttle.Limiter, error) { return nil, cause })
	if _, err := throttle.NewWriter(io.Discard, k.Get("a")).Write([]byte("x")); !errors.Is(err, cause) {
		t.Errorf("Write = %v, want the cause", err)
	}
	cause = nil
	testkit.Must(k.Get("a").Take(context.Background(), 1))
}

func TestAFloodIsForgottenWithoutNewKeys(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(1000) })
		before := testkit.Heap()
		for key := range 20_000 {
			k.Get(key).Charge(1000)
		}
		time.Sleep(time.Minute)
		for range 4 {
			for range 20_000 {
				k.Get(0)
			}
			runtime.GC()
		}
		testkit.Within(t, "heap", testkit.Heap()-before, -throttle.MB, 2*throttle.MB)
		runtime.KeepAlive(k)
	})
}

func TestKeysInDebtAreFreedWithoutAnotherGet(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(1000) })
		before := testkit.Heap()
		for key := range 50_000 {
			k.Get(key).Charge(45_000)
		}
		time.Sleep(44 * time.Second)
		runtime.GC()
		testkit.Near(t, "keys in debt", len(maps.Collect(k.All())), 50_000, 0)
		time.Sleep(31 * time.Second)
		// The map is pruned by a goroutine of the runtime, some time after a collection.
		const most = 1500 * throttle.KB
		for i := 0; i < 100 && testkit.Heap()-before > most; i++ {
			runtime.Gosched()
		}
		testkit.Within(t, "heap", testkit.Heap()-before, -throttle.MB, most)
		runtime.KeepAlive(k)
	})
}

func TestTheTimerDoesNotKeepAKeyedInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(1) })
		for key := range 2000 {
			k.Get(key).Charge(1000)
		}
		left := weak.Make(k)
		if runtime.GC(); left.Value() != nil {
			t.Error("it was not collected")
		}
	})
}

func TestLookupAllAndDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := map[string]throttle.Limiter{}
		k := fair.NewKeyed(func(key string) (throttle.Limiter, error) {
			if key == "bad" {
				return nil, io.EOF
			}
			made[key] = newBucket(1000)
			return made[key], nil
		})
		open := start(t, k.Get("a"), 1000, 0)
		k.Get("b")
		k.Get("bad")
		for _, key := range []string{"a", "b", "bad", "unknown"} {
			if lim, ok := k.Lookup(key); lim != made[key] || ok != (lim != nil) {
				t.Errorf("Lookup(%q) = %v, %v", key, lim, ok)
			}
		}
		if all := maps.Collect(k.All()); !maps.Equal(all, made) || len(all) != 2 {
			t.Errorf("All yields %v, want %v", all, made)
		}
		old, _ := k.Lookup("a")
		testkit.OK(old.(*bucket.Limiter).SetRate(5000))
		for key := range k.All() {
			k.Delete(key)
		}
		if _, ok := k.Lookup("a"); ok {
			t.Error("a deleted key was found")
		}
		if k.Get("a"); made["a"] == old {
			t.Error("Get made no new limiter")
		}
		gets(t, map[*stream]float64{open: 5000})
	})
}

func TestAKeyThatIsPausedFromOutsideIsKept(t *testing.T) {
	testkit.Simulation(t)
	for name, reach := range map[string]func(*table) throttle.Limiter{
		"Lookup": func(k *table) throttle.Limiter { lim, _ := k.Lookup(0); return lim },
		"All":    func(k *table) throttle.Limiter { return maps.Collect(k.All())[0] },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			k := newTable(func() throttle.Limiter { return newBucket(1000) })
			held := k.Get(0)
			k.flood()
			own := reach(k).(*bucket.Limiter)
			runtime.KeepAlive(held)
			k.flood()
			runtime.GC()
			if own.Pause(); k.forgets() {
				t.Error("it was forgotten during the pause")
			}
			if reach(k).(*bucket.Limiter).Resume(); !k.forgets() {
				t.Error("it was kept after the pause")
			}
		})
	}
}

func TestWatchedAndDeletedKeysLeaveNothingBehind(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		k := fair.NewKeyed(func(int) (throttle.Limiter, error) { return bucket.New(1000) })
		before := testkit.Heap()
		for key := range 20_000 {
			k.Get(key)
			if lim, _ := k.Lookup(key); key%2 == 0 {
				lim.(*bucket.Limiter).Pause()
				k.Delete(key)
			}
			if key%500 == 0 {
				testkit.Within(t, "keys", len(maps.Collect(k.All())), 0, 2000)
				runtime.GC()
			}
		}
		testkit.Within(t, "heap", testkit.Heap()-before, -throttle.MB, 2*throttle.MB)
		runtime.KeepAlive(k)
	})
}
