package throttle

import (
	"context"
	"time"

	"github.com/throttle/throttle/internal/facts"
)

// A Limiter decides when bytes may move. Its methods are safe for concurrent use.
//
// Wherever this module takes a Limiter, nil limits nothing.
type Limiter interface {
	// Take waits until it can grant between 1 and n bytes and returns how many. The grant is sized when it is due,
	// so no request is too large. On error it has taken nothing; if ctx has ended, the error is that of ctx.
	// With n <= 0 it takes nothing, and waits only while paused or while a Charge is unpaid.
	Take(ctx context.Context, n int) (int, error)
	// Charge records, without waiting, bytes that moved without a grant. Later callers wait for them.
	// With n <= 0 it does nothing.
	Charge(n int)
	// Refund gives back bytes that were granted but not moved. The balance never rises above one burst.
	// With n <= 0 it does nothing.
	Refund(n int)
	// Chunk is the size, at least 1, that one read or write should have just now.
	Chunk() int
}

// Stats are a limiter's counters since it was made.
type Stats struct {
	Bytes    int64         // granted or charged, less refunds
	Waits    int64         // calls that had to wait
	WaitTime time.Duration // the sum of the waits that have ended
	Waiting  int           // callers that are waiting now
}

// WaitN waits until lim has granted n bytes, asking each time for all that is left. On error it refunds what it got.
// With n <= 0 it waits as Take does.
func WaitN(ctx context.Context, lim Limiter, n int) error {
	lim = orUnlimited(lim)
	return collect(lim, max(n, 0), func(left int) (int, error) { return facts.Take(ctx, lim, left) })
}

// collect asks for grants of lim until it has n bytes, or refunds them.
func collect(lim Limiter, n int, ask func(left int) (int, error)) error {
	for got := 0; ; {
		granted, err := ask(n - got)
		if err != nil {
			lim.Refund(got)
			return err
		}
		got += granted
		if got == n {
			return nil
		}
	}
}

func orUnlimited(lim Limiter) Limiter {
	if lim == nil {
		return facts.NoLimit{}
	}
	return lim
}
