package throttle

import (
	"reflect"

	"github.com/throttle/throttle/internal/xtime"
)

// Adapt makes a Limiter of a *rate.Limiter from golang.org/x/time/rate, counting one token as one byte. The type
// parameters are inferred; they only spare this package the import. Use it where other code shares the rate.Limiter,
// and package bucket elsewhere, because x/time cannot give these guarantees:
//
//   - Live: SetLimit does not reach a caller that is already waiting, and there is no pause. A limit or burst of
//     zero is an error from Take.
//   - Interruptible: a wait ends at once, but those behind it keep their times, and only part of its tokens may
//     come back. A refund is dropped while others wait.
//   - The whole rate: a late timer is not made up for, so a burst below a few milliseconds of the rate falls short.
//   - Smooth: chunks do not shrink as the queue grows.
//
// Each wait also allocates. A nil *rate.Limiter limits nothing.
func Adapt[L ~float64, R reservation](lim rateLimiter[L, R]) Limiter {
	if v := reflect.ValueOf(lim); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return Chain()
	}
	return xtime.New[L, R](lim)
}

// rateLimiter and reservation are the parts of *rate.Limiter and *rate.Reservation that the adapter uses.
type (
	rateLimiter[L ~float64, R reservation] interface{ xtime.Limiter[L, R] }
	reservation                            interface{ xtime.Reservation }
)
