package limitertest

import (
	"io"
	"strings"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// CheckZero checks that a nil or zero limiter limits nothing, counts nothing and refuses a rate. It needs virtual time.
func CheckZero(t *testing.T, lim throttle.Limiter) {
	if l, ok := lim.(interface{ Stats() throttle.Stats }); ok && l.Stats() != (throttle.Stats{}) {
		t.Errorf("Stats = %v", l.Stats())
	}
	if l, ok := lim.(interface {
		SetRate(throttle.Rate) error
		Rate() throttle.Rate
	}); ok {
		if err := l.SetRate(1); err == nil || !strings.Contains(err.Error(), "with New") || l.Rate() != throttle.Unlimited {
			t.Errorf("SetRate = %v, and then Rate = %v", err, l.Rate())
		}
	}
	lim.Charge(throttle.GB)
	lim.Refund(1)
	w := throttle.NewWriter(io.Discard, lim)
	testkit.Near(t, "time", testkit.Timed(func() { testkit.Must(io.CopyN(w, testkit.Zeros{}, throttle.MB)) }), 0, 0)
}
