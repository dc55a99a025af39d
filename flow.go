package throttle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/throttle/throttle/internal/interrupt"
)

// An Option changes how a wrapper is made.
type Option func(*settings)

type settings struct{ ctx context.Context }

// WithContext makes a wrapper's waits, and all its later reads and writes, fail with the error of ctx once that has
// ended. It does not interrupt a call that is blocked inside the wrapped stream; Close does, where the stream allows.
func WithContext(ctx context.Context) Option {
	return func(s *settings) {
		if ctx != nil {
			s.ctx = ctx
		}
	}
}

var errBadCount = errors.New("throttle: the wrapped stream returned an impossible byte count")

// A flow is one direction of a wrapper. It decides who pays when, for all of them.
type flow struct {
	lim       Limiter
	stop      interrupt.Source
	datagrams bool
}

func (f *flow) init(lim Limiter, datagrams bool, opts []Option) {
	s := settings{ctx: context.Background()}
	for _, opt := range opts {
		opt(&s)
	}
	f.lim, f.datagrams = orUnlimited(lim), datagrams
	f.stop.Init(s.ctx)
}

// carriesDatagrams reports whether splitting a write to stream, or shortening a read, would damage a message.
func carriesDatagrams[S any](stream S) bool {
	switch s := any(stream).(type) {
	case *ThrottledReader:
		return s.flow.datagrams
	case *ThrottledWriter:
		return s.flow.datagrams
	case *ThrottledReadWriter:
		return s.in.datagrams
	case net.Conn:
		return onPacketNetwork(s)
	}
	return false
}

func onPacketNetwork(c net.Conn) bool {
	addr := c.LocalAddr()
	if addr == nil {
		if addr = c.RemoteAddr(); addr == nil {
			return false
		}
	}
	network, _, _ := strings.Cut(addr.Network(), ":")
	switch network {
	case "udp", "udp4", "udp6", "ip", "ip4", "ip6", "unixgram", "unixpacket":
		return true
	}
	return false
}

// closeFlow ends the flow's waits, and closes stream if it can be closed.
func closeFlow[S any](f *flow, stream S) error {
	f.stop.Close(net.ErrClosed)
	if c, ok := any(stream).(io.Closer); ok {
		return c.Close()
	}
	return nil
}

// fit cuts n to one chunk.
func (f *flow) fit(n int) int { return min(n, max(1, f.lim.Chunk())) }

// take waits for a grant of up to n bytes.
func (f *flow) take(ctx *interrupt.Context, n int) (granted int, err error) {
	if ctx.Plain() {
		granted, err = f.lim.Take(ctx, n)
	} else if err = ctx.Err(); err == nil { // a limiter of the user's may not look at a context unless it waits
		ctx.Enter()
		granted, err = f.lim.Take(ctx, n)
		ctx.Leave()
	}
	if err != nil || !keepsContract(granted, n) {
		return 0, ctx.Explain(failure(f.lim, granted, n, err))
	}
	return granted, nil
}

// read reads at most one chunk, and then pays for it. Paying first would let idle sources hold the budget.
func (f *flow) read(r io.Reader, p []byte) (int, error) {
	p, err := f.admit(p)
	if err != nil {
		return 0, err
	}
	n, err := r.Read(p)
	return f.settle(p, n, err)
}

// admit waits out a pause and unpaid charges, and returns the part of p that may be read into.
func (f *flow) admit(p []byte) ([]byte, error) {
	if _, err := f.take(f.stop.Context(), 0); err != nil || f.datagrams {
		return p, err
	}
	return p[:f.fit(len(p))], nil
}

// settle pays for the result of a read into p, and returns what the caller is to see. If the wait is cut short, the
// limiter is charged the rest: a debt kept in the wrapper would vanish with it.
func (f *flow) settle(p []byte, n int, readErr error) (int, error) {
	if n < 0 || n > len(p) {
		return 0, errBadCount
	}
	ctx := f.stop.Context()
	for owed := n; owed > 0; {
		granted, err := f.take(ctx, f.fit(owed))
		if err != nil {
			f.lim.Charge(owed)
			return n, cmp.Or(readErr, err) // an interruption comes again on the next call; the source's error may not
		}
		owed -= granted
	}
	return n, readErr
}

// write writes p one grant at a time.
func (f *flow) write(ctx *interrupt.Context, w io.Writer, p []byte) (written int, err error) {
	for {
		var granted int
		if f.datagrams {
			granted, err = f.takeAll(ctx, len(p))
		} else {
			granted, err = f.take(ctx, f.fit(len(p)-written))
		}
		if err != nil {
			return written, err
		}
		n, err := w.Write(p[written : written+granted])
		if n != granted {
			n, err = short(n, granted, err)
			f.lim.Refund(granted - n)
		}
		if written += n; written == len(p) || err != nil {
			return written, err
		}
	}
}

// short returns the true result of a write that reported n bytes, and not the size that it was given.
func short(n, size int, err error) (int, error) {
	if n < 0 || n > size {
		return 0, cmp.Or(err, errBadCount)
	}
	return n, cmp.Or(err, io.ErrShortWrite)
}

// takeAll waits for all n bytes of a datagram.
func (f *flow) takeAll(ctx *interrupt.Context, n int) (int, error) {
	return n, collect(f.lim, n, func(left int) (int, error) { return f.take(ctx, f.fit(left)) })
}
