package facts

import (
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// NoLimit is the Limiter and Provider that limits nothing.
type NoLimit struct{}

// Take implements Limiter.
func (NoLimit) Take(ctx context.Context, n int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return max(n, 0), nil
}

// Charge implements Limiter.
func (NoLimit) Charge(int) {}

// Refund implements Limiter.
func (NoLimit) Refund(int) {}

// Chunk implements Limiter.
func (NoLimit) Chunk() int { return callsize.MaxChunk }

// State implements Provider.
func (NoLimit) State() State {
	return State{Rate: Unlimited, CallerRate: Unlimited, Chunk: callsize.MaxChunk, Most: Unlimited, SaveTime: math.MaxInt64}
}

// Walk implements Provider.
func (NoLimit) Walk(func(Member) bool) bool { return true }

// FastPath implements Provider.
func (NoLimit) FastPath() *FastPath { return &emptyPath }

// Memory implements Provider.
func (NoLimit) Memory() *callsize.Memory { return nil }

// RestoreOverflow implements Provider.
func (NoLimit) RestoreOverflow(time.Duration) {}

// Hold implements Provider.
func (NoLimit) Hold(int) bool { return true }

// Release implements Provider.
func (NoLimit) Release(int) {}

// Reclaim implements Provider.
func (NoLimit) Reclaim(int) bool { return true }
