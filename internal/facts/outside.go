package facts

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/throttle/throttle/internal/callsize"
)

// outside is the Source of a limiter from outside this module.
type outside struct{ lim Limiter }

// State guesses the rate from the chunk, which the contract puts at about 10 ms of it. The limiter may wrap one that is
// shared with others, so the caller's part may be as little as one chunk in each round.
func (o outside) State() State {
	chunk := int64(max(1, o.lim.Chunk()))
	return State{
		KnownRate: Unlimited, GuessedRate: callsize.RateOf(chunk), CallerRate: callsize.PartOf(chunk),
		Chunk: chunk, Batch: min(chunk, callsize.MaxChunk), Blocked: true, Opaque: true, HoldsUncounted: true,
	}
}

func (outside) Path() *Path { return nil }

// Hold always agrees, because the limiter may ignore refunds, and a caller would then pay twice.
func (outside) Hold(int) bool { return true }
func (outside) Release(int)   {}

func (o outside) Reclaim(n int) bool {
	o.lim.Charge(n)
	return true
}

// Outside returns the Source of a limiter about which nothing is known.
func Outside(lim Limiter) Source { return outside{lim} }

// Take is lim.Take for n >= 0, with a broken contract turned into an error instead of a panic or an endless loop.
func Take(ctx context.Context, lim Limiter, n int) (int, error) {
	granted, err := lim.Take(ctx, n)
	switch {
	case err == nil && granted >= min(n, 1) && granted <= n:
		return granted, nil
	case err == nil:
		return 0, fmt.Errorf("throttle: %T granted %d of %d bytes; Take must grant from 1 to n, or fail", lim, granted, n)
	case errors.Is(err, io.EOF): // a reader would pass it on, and so make a stream that was cut look whole
		return 0, fmt.Errorf("throttle: %T failed with %q: %w", lim, err.Error(), io.ErrUnexpectedEOF)
	}
	return 0, err
}
