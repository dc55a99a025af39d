package period_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

const (
	refundPeriod = 50 * time.Millisecond
	refundBudget = 50_000
	refundChunk  = 10_000
)

// carrying returns a limiter whose first period has just ended, with 9,000 bytes that can still be spent.
func carrying(t *testing.T) *period.Limiter {
	lim := testkit.Must(period.New(throttle.MB, period.WithPeriod(refundPeriod)))
	testkit.OK(lim.Throttle(t.Context(), refundBudget-9000-1))
	time.Sleep(refundPeriod)
	return lim
}

// drain takes all that lim grants within a microsecond.
func drain(t *testing.T, lim *period.Limiter) (total int) {
	for ctx := testkit.For(t, time.Microsecond); ctx.Err() == nil; {
		n, _ := lim.Take(ctx, 1000)
		total += n
	}
	return total
}

// A chain does this when its next link grants less than the period did.
func TestACallerThatRefundsMostOfEachGrantGetsTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, kept := testkit.Must(period.New(throttle.MB, period.WithPeriod(refundPeriod))), 0
		for began := time.Now(); time.Since(began) < 5*time.Second; kept += 500 {
			lim.Refund(testkit.Must(lim.Take(t.Context(), refundChunk)) - 500)
		}
		testkit.Near(t, "bytes kept", kept, 5*throttle.MB, 0.005)
	})
}

func TestARefundRestoresNoMoreThanThePeriodBeganWith(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*testing.T, *period.Limiter)
		want   int
	}{
		"after a Take": {func(t *testing.T, lim *period.Limiter) {
			testkit.Must(lim.Take(t.Context(), refundChunk))
		}, refundBudget + 9000},
		"after a Throttle": {func(t *testing.T, lim *period.Limiter) {
			testkit.OK(lim.Throttle(t.Context(), refundChunk))
		}, refundBudget},
		"after a cut in the rate": {func(t *testing.T, lim *period.Limiter) {
			testkit.Must(lim.Take(t.Context(), refundChunk))
			testkit.OK(lim.SetRate(throttle.MB / 10))
		}, refundBudget / 10},
		"after an idle spell": {func(t *testing.T, lim *period.Limiter) {
			testkit.Must(lim.Take(t.Context(), refundChunk))
			time.Sleep(time.Second)
			drain(t, lim)
		}, refundBudget},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim := carrying(t)
			c.before(t, lim)
			lim.Refund(throttle.GB)
			testkit.Within(t, "bytes at once", drain(t, lim), c.want-1000, c.want)
		})
	}
}

// The worst moment is just before a rest would count as an idle spell.
func TestARefundKeepsTheBoundOfFourBudgets(t *testing.T) {
	for periods := range time.Duration(4) {
		synctest.Test(t, func(t *testing.T) {
			lim := carrying(t)
			lim.Refund(testkit.Must(lim.Take(t.Context(), refundChunk)))
			time.Sleep((periods+1)*refundPeriod - time.Nanosecond)
			testkit.Within(t, "bytes at once", drain(t, lim), refundBudget-1000, 4*refundBudget)
		})
	}
}
