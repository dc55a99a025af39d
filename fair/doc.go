// Package fair divides one limit between its users: by weight with a [Group], and by key with [Keyed].
//
// Streams that share a limiter directly take turns, so one that writes a megabyte at a time gets far more than one
// that writes a kilobyte. Shares are fair in bytes, whatever the size of the writes.
//
// # The algorithm
//
// A group uses start-time fair queueing (Goyal, Vin and Cheng, 1996), with reservations added. Each share is a flow.
// A flow's virtual finish time grows by bytes / weight with each grant. The waiting flow with the lowest is served
// next, and the group's virtual time rises to it. A flow that returns after a long absence starts at the virtual time,
// so idle time earns nothing.
//
// # Why bytes are reserved
//
// A packet scheduler sees each flow's backlog. A limiter does not: a writer asks for one write at a time, and is not in
// the queue between two of them. If a 1 KiB writer and a 1 MiB writer both wait when the parent grants 10 KiB, the
// small one gets 1 KiB, and the large one has the rest before the small one is back.
//
// So a flow that had to wait for the parent gets a reservation until the round ends, which is when the parent next
// makes the group wait. Whenever the virtual time rises, the group reserves what those flows would have got, had they
// been in the queue. They spend that without queueing, and what they leave goes to the others in the next round.
//
// The bytes in hand are those that the parent has granted and the group has not passed on: the reserved and the free.
//
// # Terms
//
//   - A round is the time for which reservations last (endRoundIfDue).
//   - A flow is backlogged if it waited for the parent in this round. It gets a reservation (isBacklogged).
//   - A flow is regular if it was backlogged lately, or has kept spending since. It may catch up on 30 ms of its part
//     at once, because goroutines wake late. Any other flow is occasional, and starts at the virtual time (isRegular).
//   - Arrears are up to 90 ms more of its part that a regular flow missed. They pay a quarter of each grant (limitLag).
//   - An epoch is the time for which flows remember how far they are ahead or behind (newEpoch).
//
// # Invariants
//
//   - Each byte that the parent has granted is free, reserved, granted to a caller or refunded. The group creates none.
//   - The virtual time rises past a flow with a reservation only as far as bytes are reserved for it.
//   - At most one caller of each share is in the queue.
//   - While the queue is not empty, exactly one of its callers is the leader. It asks the parent on behalf of all, and
//     only it serves the queue. So a group needs no goroutine.
//   - While nobody waits and nothing is reserved or in hand, shares go straight to the parent's atomic counter.
//
// # Other departures
//
//   - A grant is at most 45 ms of the flow's part of the rate, so that everybody has a turn that often. That
//     rate is what the parent reports, or what it lately granted while the group waited if that is less.
//   - A regular flow whose caller gives up keeps a reservation for the round, since it may try again at once.
//   - Up to one request to the parent stays reserved when a round ends, for the flows that are behind.
//   - A refund counts as if the bytes had never been granted, within what the flow may catch up on.
//   - A stream that sends little does not join the queue. It asks the parent itself, and goes ahead there. Its bytes count
//     against its share, apart from the first 8 KiB of a new one. Such streams together take at most half of the rate from
//     the queue (admitAhead).
//   - When the rate for each unit of weight has halved, the last grant of each waiting flow counts as one of the
//     present size. Otherwise a flow would wait for minutes after one large grant.
//   - A round also ends after 20 ms in which the group took less than the parent's rate. When the parent has kept up
//     for 200 ms, a new epoch begins.
package fair
