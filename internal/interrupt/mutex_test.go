package interrupt

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestMutexSurvivesWaitersThatGiveUpAsItIsHandedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		m.Init()
		var held, refused atomic.Int32
		for round := range 2000 {
			var wg sync.WaitGroup
			for range 2 + round%3 {
				wg.Go(func() {
					if m.Lock(testkit.For(t, time.Second)) != nil {
						refused.Add(1)
						return
					}
					if held.Add(1) != 1 {
						t.Error("two hold the lock")
					}
					time.Sleep(time.Second)
					held.Add(-1)
					m.Unlock()
				})
			}
			wg.Wait()
			if m.users.Load() != 0 || len(m.handOff) != 0 {
				t.Fatal("the lock is not free")
			}
		}
		if refused.Load() == 0 {
			t.Error("nobody gave up")
		}
	})
}

func TestAWaiterThatGaveUpNeverBlocks(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var m Mutex
	m.Init()
	var returns atomic.Int64
	go func() {
		for ; t.Context().Err() == nil; returns.Add(1) {
			if m.Lock(ended) == nil {
				m.Unlock()
			}
		}
	}()
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; m.Unlock() {
		testkit.OK(m.Lock(t.Context()))
		for before := returns.Load(); returns.Load() < before+2; runtime.Gosched() {
			if time.Since(start) > 20*time.Second {
				t.Fatal("it waits for the holder")
			}
		}
	}
}
