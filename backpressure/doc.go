// Package backpressure is Spark Streaming's rate control: measure each batch, estimate the rate that the consumer can
// bear, and set it on a limiter in front of the producer.
//
// A [Receiver] is the whole loop. Use a [Controller] alone if you already make batches, and a [PID] alone for the
// estimate. If it is enough to block the producer and you need no batches, a bounded channel is the better tool.
//
// # The estimate
//
// With the measured rate m = size / processing time, and the last estimate r:
//
//	e = r − m
//	h = scheduling delay × m / interval
//	d = (e − last e) / seconds since the last batch
//	estimate = max(r − Proportional × e − Integral × h − Derivative × d, minimum)
//
// # Departures from Spark
//
//   - A negative scheduling delay counts as zero, and does not raise the rate.
//   - An estimate below 1 gives the minimum. Spark drops it, which can leave no limit at all.
//   - A gain that is not finite is an error, and so are initial, minimum and maximum rates that contradict each other.
//   - With backpressure off the maximum applies, and not the initial rate. A limit reads back as it was set.
//   - A Receiver also lifts the rate from the minimum after an interval without a batch, since one large item could take
//     hours there.
//   - A Receiver's interval can grow; see [WithMaxInterval].
//   - A Receiver's bucket pays first and saves up 50 ms, so that no interval takes much more than its part.
package backpressure
