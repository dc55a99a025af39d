// Package nice is a limiter whose rate gives way to other traffic: it takes what a link has to spare.
//
// It watches the round trip of its connections. When that grows, a queue is building on the link, and the rate falls.
// Use one limiter for each direction, and wrap the connections with [throttle.WithShaping], without which the kernel's
// buffers hide the rate from the link.
//
// # The algorithm
//
// This is delay-based congestion control after LEDBAT (RFC 6817). The base delay of a path is the least that was seen
// on it, and what a sample has beyond that is queueing delay. Every 50 ms, or every round trip of a watched
// connection if that is longer:
//
//   - If the queueing delay is above the target, the rate is set below what the link has just delivered, by as much as
//     empties the queue in three such steps. Beside a flow that keeps the queue full, this repeats down to the floor.
//   - Once the queue is empty, the rate returns to 97% of what was last delivered, or to 88% at a receiver.
//   - It rests there for up to twelve steps, and then grows, slowly at first and then faster, as CUBIC's window does
//     after its plateau. If it has fallen far, it grows fast at once.
//
// # Departures from LEDBAT
//
//   - It steers a rate above TCP, and not a window inside it. So it also works at the receiver.
//   - It uses round trips, and not one-way delays. A queue in the other direction counts too.
//   - The target is 10 ms and not 100, and less on a short path. It is a threshold: LEDBAT keeps the queue at its target,
//     and this law empties it. So a second such flow measures the true base delay.
//   - The decrease is multiplicative, as in LEDBAT++, and the increase accelerates in place of being linear.
//   - A loss lowers the rate by 30%, and not by half. It counts if the hosts with a loss have half of the traffic.
//   - A base delay does not expire after ten minutes. It is raised when the delay has stayed level for three seconds
//     of cuts, which is how a longer route looks, or for twelve if the rise is one that BBR's queue could explain.
//   - With several connections it goes by their median, each against the base delay of its host.
package nice
