package cluster_test

import (
	"testing"

	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func TestANilOrZeroLimiterLimitsNothing(t *testing.T) {
	for name, lim := range map[string]*cluster.Limiter{"nil": nil, "zero": new(cluster.Limiter)} {
		testkit.Virtual(t, name, func(t *testing.T) {
			if lim.Pause() == nil || lim.Resume() == nil || lim.ResetRate() == nil || lim.SetConfiguredRate(1) == nil {
				t.Error("a change was accepted")
			}
			limitertest.CheckZero(t, lim)
		})
	}
}
