package backpressure

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// run is the receiver's goroutine. It records the cause and stops the receiver even if the user's code panics or calls
// runtime.Goexit.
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
	last := Batch{Finished: time.Now()}
	for {
		// A scheduling delay can bring the rate down to the minimum, at which one large item may wait for hours, and only
		// a batch could raise it again. So an interval without a batch counts as an observation with no delay and no load.
		var timeout time.Duration
		if last.SchedulingDelay > 0 || r.tuner.lengthened() {
			timeout = r.tuner.interval
		}
		b, open := r.buffer.next(timeout)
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
	if len(b.items) > 1 && r.tuner.wantsProbe(time.Now()) {
		o.probe, err = r.timeBatch(ctx, b.items[:1:1], b.firstSize, b.due)
		if err != nil {
			return o, err
		}
		r.buffer.finishFirst()
		r.control.reportOnly(o.probe)
	}
	o.items = len(b.items)
	o.Batch, err = r.timeBatch(ctx, b.items, b.size, b.due)
	if err == nil {
		r.buffer.finish()
	}
	return o, err
}

// timeBatch calls process, and measures the call.
func (r *Receiver[T]) timeBatch(ctx context.Context, items []T, size int, due time.Time) (Batch, error) {
	if ctx.Err() != nil {
		return Batch{}, context.Cause(ctx)
	}
	start := time.Now()
	if err := r.process(ctx, items); err != nil {
		return Batch{}, errors.Join(fmt.Errorf("backpressure: a batch failed: %w", err), context.Cause(ctx))
	}
	end := time.Now()
	return Batch{Finished: end, Size: int64(size), Processing: end.Sub(start), SchedulingDelay: start.Sub(due)}, nil
}

// observe sets the interval and then the rate.
func (r *Receiver[T]) observe(o observation) {
	waited, blocked := r.waits()
	if r.control.atMaxRate() {
		waited = 0
	}
	o.held = waited+blocked >= o.elapsed/heldDivisor
	r.tuner.observe(o)
	r.buffer.setInterval(r.tuner.interval)
	_ = r.control.observe(r.tuner.forEstimator(o.Batch), o.Batch, r.tuner.interval) // the gate's SetRate cannot fail
}

// observeIdle shows the estimator the last batch again, and ends a long interval unless a producer is waiting.
func (r *Receiver[T]) observeIdle(last Batch) {
	last.Finished = time.Now()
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
