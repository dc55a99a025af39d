package backpressure

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
)

// ErrClosed is the error of [Receiver.Store] after Close.
var ErrClosed = errors.New("backpressure: the receiver is closed")

// A Receiver gathers items into batches for a consumer, and lets them in no faster than that consumer can bear. It is
// safe for concurrent use, and holds one goroutine until it is closed.
type Receiver[T any] struct {
	size    func(T) int
	process func(context.Context, []T) error
	gate    *gate
	control *Controller
	buffer  *buffer[T]
	abort   context.CancelCauseFunc
	ended   chan struct{} // closed when the goroutine has ended
	err     error         // why it stopped early; read only after ended is closed

	// Only the goroutine uses these.
	tuner  tuner
	waited time.Duration // the total time that producers had waited for the rate, as of the last batch
}

// NewReceiver starts a receiver that calls process with the items of each interval, one batch at a time and in order.
// Empty batches are left out, and process may keep the slice. If it returns an error, panics or calls
// runtime.Goexit, the receiver stops.
//
// An item costs what size says and at least 1, or just 1 if size is nil. Rates are in that unit.
func NewReceiver[T any](
	interval time.Duration, size func(T) int, process func(context.Context, []T) error, opts ...Option,
) (*Receiver[T], error) {
	if process == nil {
		return nil, errors.New("backpressure: process is nil; give the function that consumes a batch")
	}
	r := &Receiver[T]{size: size, process: process, gate: &gate{lim: bucket.MustNew(throttle.Unlimited)}, ended: make(chan struct{})}
	var err error
	r.control, err = NewController(r.gate, interval, opts...)
	if err != nil {
		return nil, err
	}
	s, maxBatch := r.control.settings, defaultMaxBytes
	if size == nil {
		maxBatch, r.size = defaultMaxItems, func(T) int { return 1 }
	}
	maxBatch = cmp.Or(s.maxBatch, maxBatch)
	r.buffer = newBuffer[T](interval, maxBatch, cmp.Or(s.maxPending, defaultMaxPending))
	r.tuner = newTuner(interval, s, maxBatch)
	var ctx context.Context
	ctx, r.abort = context.WithCancelCause(context.Background())
	go r.run(ctx)
	return r, nil
}

// Store waits for the rate and for room, and then accepts item. An accepted item is either processed, once, or handed
// back by Close. An error means that it was not accepted: it is that of ctx, [ErrClosed], or wraps that of process.
func (r *Receiver[T]) Store(ctx context.Context, item T) error {
	cost := max(1, r.size(item))
	if err := throttle.WaitN(ctx, r.gate.lim, cost); err != nil {
		return err
	}
	err := r.buffer.add(ctx, item, cost)
	if err != nil {
		r.gate.lim.Refund(cost)
	}
	return err
}

// Done returns a channel that is closed as soon as the receiver takes no more items, because process has failed or Close
// was called. It lets a producer stop that is waiting for its own input. Close returns the cause.
func (r *Receiver[T]) Done() <-chan struct{} { return r.buffer.done }

// Close refuses further items, and waits until the accepted ones are processed. If ctx ends first, it cancels the
// context of process, and waits only for that call to return. It must not be called from process.
//
// If process failed or ctx ended, Close returns why, with the items that are left, in order. These include the whole
// of a batch that failed. Each item is handed back once, however often Close is called.
func (r *Receiver[T]) Close(ctx context.Context) (unprocessed []T, err error) {
	r.refuse(ErrClosed)
	select {
	case <-r.ended:
	case <-ctx.Done():
		r.abort(ctx.Err())
		<-r.ended
	}
	return r.buffer.drain(), r.err
}

func (r *Receiver[T]) refuse(why error) {
	r.buffer.close(why)
	r.gate.open()
}

// A gate is the receiver's bucket. Opening it lets waiting callers through to see that the receiver has stopped, which
// spares every Store a context of its own.
type gate struct {
	lim    *bucket.Limiter
	mu     sync.Mutex
	opened bool
}

func (g *gate) SetRate(r throttle.Rate) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened {
		r = throttle.Unlimited
	}
	return g.lim.SetRate(r)
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened = true
	_ = g.lim.SetRate(throttle.Unlimited) // which is always valid
}
