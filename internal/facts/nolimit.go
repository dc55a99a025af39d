package facts

import (
	"context"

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
func (NoLimit) State() State { return StateAt(Unlimited, callsize.MaxChunk) }

// Walk implements Source.
func (NoLimit) Walk(func(Member) bool) bool { return true }

// Path implements Source.
func (NoLimit) Path() *Path { return &emptyPath }

// Hold implements Source.
func (NoLimit) Hold(int) bool { return true }

// Release implements Source.
func (NoLimit) Release(int) {}

// Reclaim implements Source.
func (NoLimit) Reclaim(int) bool { return true }
