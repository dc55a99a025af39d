package facts

import (
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// NoLimit is the Limiter and Provider that limits nothing.
var NoLimit noLimit

type noLimit struct{}

var openPath FastPath

func (noLimit) Take(ctx context.Context, n int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return max(n, 0), nil
}

func (noLimit) State() State {
	return State{Rate: Unlimited, CallerRate: Unlimited, Chunk: callsize.MaxChunk, Most: Unlimited, SaveTime: math.MaxInt64}
}

func (noLimit) Charge(int)                    {}
func (noLimit) Refund(int)                    {}
func (noLimit) Chunk() int                    { return callsize.MaxChunk }
func (noLimit) Walk(func(Member) bool) bool   { return true }
func (noLimit) FastPath() *FastPath           { return &openPath }
func (noLimit) Memory() *callsize.Memory      { return nil }
func (noLimit) RestoreOverflow(time.Duration) {}
func (noLimit) Reclaim(int) bool              { return true }
