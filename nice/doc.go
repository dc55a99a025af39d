// Package nice is a limiter whose rate gives way to other traffic: it takes what a link has to spare.
//
// It watches the round trip of its connections. When that grows, a queue is building on the link, and the rate falls.
// Use one limiter for each direction, and wrap the connections with [throttle.WithShaping], without which the kernel's
// buffers hide the rate from the link.
//
// # The algorithm
//
// This is delay-based congestion control after LEDBAT (RFC 6817). Delays are collected every 50 ms, and a step lasts for
// that or for a round trip, whichever is longer. The base delay of a path is the lowest median that was seen on it, and what
// the median of a step has beyond that is queueing delay.
//
//   - If the queueing delay is above the threshold, the rate is set below what the link has just delivered, by as much as
//     empties a short queue in three steps. Beside a flow that keeps the queue full, this repeats down to the floor.
//   - A single step with a queue, after three without, was only a burst, and its cut is taken back.
//   - After any other queue, the rate returns to what the link lately delivered, or to 88% of that at a receiver, but
//     to no more than it was before the queue.
//   - It rests there for eight steps, and then grows, slowly at first and then faster, as CUBIC's window does after its
//     plateau.
//
// # Departures from LEDBAT
//
//   - It steers a rate above TCP, and not a window inside it. So it also works at the receiver, and leaves losses to TCP.
//   - It uses round trips, and not one-way delays. A queue in the other direction counts too.
//   - The threshold is 10 ms and not 100, less on a short path, and more by the noise that it measures. LEDBAT keeps the
//     queue at its target, and this law empties it. So a second such flow measures the true base delay.
//   - The decrease is multiplicative, as in LEDBAT++, and the increase accelerates in place of being linear.
//   - A base delay does not expire after ten minutes. It is raised when the delay has stayed level for sixty steps of cuts,
//     which is how a longer route looks, and for at least twelve seconds if BBR's queue could explain the rise.
//   - With several connections it goes by their median, each against the base delay of its host.
package nice
