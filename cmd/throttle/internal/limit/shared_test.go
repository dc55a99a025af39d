package limit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAnIdleJobLooksOftenEnoughToRestoreWhatRedisLoses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looks, ticks := 0, make(chan time.Time)
		s := &sharedLimit{limiter: new(cluster.Limiter), ownLimit: true, inspect: func() (sharedState, error) {
			looks++
			return sharedState{}, nil
		}}
		go s.lookAtEach(ticks)
		for range 3 {
			for range 45 * time.Second / inspectEvery {
				ticks <- <-time.After(inspectEvery)
			}
			synctest.Wait()
			testkit.Within(t, "looks in 45 s", looks, 2, 3)
			looks = 0
		}
		close(ticks)
	})
}

func TestRatesThatDifferOnlyForAMomentGetNoWarning(t *testing.T) {
	s := &sharedLimit{inspect: func() (sharedState, error) { return sharedState{Rate: 1000, HighestConfigured: 2000}, nil }}
	for _, want := range []int{0, 1, 1} {
		s.look()
		warnings := 0
		for range s.said.Range {
			warnings++
		}
		testkit.Near(t, "warnings", warnings, want, 0)
	}
}
