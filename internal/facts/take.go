package facts

import (
	"context"
	"errors"
	"fmt"
	"io"
)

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
