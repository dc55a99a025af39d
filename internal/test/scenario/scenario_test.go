// Package scenario tests the wrappers and the limiters together, in crowds, in long jobs and on real sockets.
package scenario

import (
	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

func newBucket(r throttle.Rate, opts ...bucket.Option) *bucket.Limiter {
	return bucket.MustNew(r, opts...)
}

func share(g *fair.Group) *fair.Share { return testkit.Must(g.Share(1)) }

// A wrapped limiter is a user's wrapper with Unwrap.
type wrapped struct{ throttle.Limiter }

func (w *wrapped) Unwrap() throttle.Limiter { return w.Limiter }
