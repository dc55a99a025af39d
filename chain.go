package throttle

import (
	"context"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// Chain returns a Limiter that grants only what all of its links grant. Nil links are left out.
//
// Put the limit of one client first and the total last. A caller holds the grants of earlier links while it waits for
// later ones, and in that order it keeps nobody else from the total.
func Chain(narrowestFirst ...Limiter) Limiter {
	var c chain
	for _, lim := range narrowestFirst {
		if lim != nil {
			c = append(c, lim)
		}
	}
	if len(c) == 1 {
		return c[0]
	}
	return c
}

type chain []Limiter

func (c chain) Take(ctx context.Context, n int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	n = max(n, 0)
	for i, lim := range c {
		granted, err := take(ctx, lim, n)
		if granted < n {
			c[:i].Refund(n - granted)
		}
		if err != nil {
			return 0, err
		}
		n = granted
	}
	return n, nil
}

func (c chain) Charge(n int) {
	for _, lim := range c {
		lim.Charge(n)
	}
}

func (c chain) Refund(n int) {
	for _, lim := range c {
		lim.Refund(n)
	}
}

func (c chain) Chunk() int {
	chunk := callsize.MaxChunk
	for _, lim := range c {
		chunk = min(chunk, lim.Chunk())
	}
	return chunk
}

func (c chain) State() facts.State {
	state := facts.State{Rate: facts.Unlimited}
	for _, lim := range c {
		link := facts.Of(lim).State()
		state.Rate, state.Waits = min(state.Rate, link.Rate), state.Waits+link.Waits
	}
	return state
}
