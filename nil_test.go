package throttle_test

import (
	"strings"
	"testing"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

func TestANilOrZeroLimiterLimitsNothing(t *testing.T) {
	for name, lim := range map[string]throttle.Limiter{
		"nil bucket": (*bucket.Limiter)(nil), "zero bucket": new(bucket.Limiter),
		"nil period": (*period.Limiter)(nil), "zero period": new(period.Limiter),
		"nil share": (*fair.Share)(nil), "zero share": new(fair.Share),
		"nil group": share((*fair.Group)(nil)), "zero group": share(new(fair.Group)),
		"nil keyed": (*fair.Keyed[int])(nil).Get(0), "zero keyed": new(fair.Keyed[int]).Get(0),
		"nil x/time": throttle.Adapt((*rate.Limiter)(nil)),
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			switch l := lim.(type) {
			case *fair.Share:
				if made := strings.HasSuffix(name, "group"); made != (l.SetWeight(2) == nil) {
					t.Errorf("SetWeight = %v", l.SetWeight(2))
				}
			case interface {
				Pause()
				Resume()
			}:
				l.Resume()
				l.Pause()
			}
			limitertest.CheckZero(t, lim)
		})
	}
}

func share(g *fair.Group) *fair.Share { return testkit.Must(g.Share(1)) }

func TestMustNewPanicsWithTheCause(t *testing.T) {
	for name, mustNew := range map[string]func(){"bucket": func() { bucket.MustNew(0) }, "period": func() { period.MustNew(0) }} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if err, _ := recover().(error); err == nil || !strings.HasPrefix(err.Error(), name+": rate 0") {
					t.Errorf("it panicked with %v", err)
				}
			}()
			mustNew()
		})
	}
}
