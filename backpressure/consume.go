package backpressure

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/throttle/throttle/internal/clock"
)

// run is the receiver's goroutine. It ends in order even if the user's code panics or calls runtime.Goexit.
func (r *Receiver[T]) run(ctx context.Context) {
	defer close(r.ended)
	defer r.abort(nil)
	returned := false
	defer func() {
		if !returned {
			r.err = abnormalEnd(recover())
		}
		if r.err != nil {
			r.refuse(r.err)
		}
	}()
	r.err = r.consumeAll(ctx)
	returned = true
}

// abnormalEnd returns the error for a recovered value, which is nil after runtime.Goexit.
func abnormalEnd(recovered any) error {
	switch cause := recovered.(type) {
	case nil:
		return fmt.Errorf("backpressure: the consumer called runtime.Goexit\n\n%s", debug.Stack())
	case error:
		return fmt.Errorf("backpressure: the consumer panicked: %w\n\n%s", cause, debug.Stack())
	}
	return fmt.Errorf("backpressure: the consumer panicked: %v\n\n%s", recovered, debug.Stack())
}

func (r *Receiver[T]) consumeAll(ctx context.Context) error {
	last := Batch{Finished: clock.Now()}
	for {
		// A delay can leave the rate at a floor that lets nothing in for hours, and only a batch could lift it. So an
		// interval without any is taken as news that the delay is gone, and that the load is too.
		var patience time.Duration
		if last.SchedulingDelay > 0 || r.tuner.lengthened() {
			patience = r.tuner.interval
		}
		b, open := r.buffer.next(patience)
		switch {
		case !open:
			return nil
		case b == nil:
			last.SchedulingDelay = 0
			r.observeIdle(last)
		default:
			o, err := r.consume(ctx, b)
			if err != nil {
				return err
			}
			o.elapsed = max(o.Finished.Sub(last.Finished), 1)
			last = o.Batch
			r.observe(o)
		}
	}
}

// consume processes b, as two batches if the tuner wants a probe.
func (r *Receiver[T]) consume(ctx context.Context, b *batch[T]) (o observation, err error) {
	if len(b.items) > 1 && r.tuner.wantsProbe(clock.Now()) {
		o.probe, err = r.timeBatch(ctx, b.items[:1:1], b.firstSize, b.due)
		if err != nil {
			return o, err
		}
		r.buffer.finishFirst()
		r.control.pass(o.probe)
	}
	o.items = len(b.items)
	o.Batch, err = r.timeBatch(ctx, b.items, b.size, b.due)
	if err == nil {
		r.buffer.finish()
	}
	return o, err
}

func (r *Receiver[T]) timeBatch(ctx context.Context, items []T, size int, due time.Time) (Batch, error) {
	if ctx.Err() != nil {
		return Batch{}, context.Cause(ctx)
	}
	start := clock.Now()
	if err := r.process(ctx, items); err != nil {
		return Batch{}, errors.Join(fmt.Errorf("backpressure: a batch failed: %w", err), context.Cause(ctx))
	}
	end := clock.Now()
	return Batch{Finished: end, Size: int64(size), Processing: end.Sub(start), SchedulingDelay: start.Sub(due)}, nil
}

// observe sets the interval and then the rate.
func (r *Receiver[T]) observe(o observation) {
	waited, blocked := r.waits()
	if r.control.atMaxRate() {
		waited = 0
	}
	o.held = waited+blocked >= o.elapsed/heldPart
	r.tuner.observe(o)
	r.buffer.setInterval(r.tuner.interval)
	_ = r.control.observe(r.tuner.forEstimator(o.Batch), o.Batch, r.tuner.interval) // a gate takes any positive rate
}

// observeIdle shows the estimator the last batch again, and ends a long interval unless a producer is waiting.
func (r *Receiver[T]) observeIdle(last Batch) {
	last.Finished = clock.Now()
	again := r.tuner.forEstimator(last)
	if r.gate.lim.Stats().Waiting == 0 {
		r.tuner.interval = r.tuner.base
		r.buffer.setInterval(r.tuner.interval)
	}
	_ = r.control.observe(again, Batch{Finished: last.Finished}, r.tuner.interval)
}

// waits returns how long producers have waited since the last call, for the rate and for room.
func (r *Receiver[T]) waits() (forRate, forRoom time.Duration) {
	total := r.gate.lim.Stats().WaitTime
	forRate, r.waited = total-r.waited, total
	return forRate, r.buffer.takeBlockedTime()
}
