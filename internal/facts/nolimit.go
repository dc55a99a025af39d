package facts

import (
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// NoLimit is the Limiter and Source that limits nothing.
type NoLimit struct{}

// Take implements Limiter.
func (NoLimit) Take(ctx context.Context, n int) (int, error) {
	if err := ctx.Err(); err != nil && !Reveal(ctx, NoLimit{}) {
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

// State implements Source.
func (NoLimit) State() State {
	state := StateAt(Unlimited, callsize.MaxChunk)
	state.SaveTime = math.MaxInt64
	return state
}

// Walk implements Source.
func (NoLimit) Walk(func(Member) bool) bool { return true }

// Path implements Source.
func (NoLimit) Path() *Path { return &emptyPath }

// Memory implements Source.
func (NoLimit) Memory() *callsize.Memory { return nil }

// Credit implements Source.
func (NoLimit) Credit(time.Duration) {}

// Hold implements Source.
func (NoLimit) Hold(int) bool { return true }

// Release implements Source.
func (NoLimit) Release(int) {}

// Reclaim implements Source.
func (NoLimit) Reclaim(int) bool { return true }
