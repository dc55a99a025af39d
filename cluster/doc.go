// Package cluster is one limit for many processes and machines, kept in Redis 5 or later, or in Valkey.
//
// Each node leases bytes ahead and serves them locally, so that a busy stream does not wait for round trips. Busy nodes
// get equal shares, and what one leaves goes to the others. While Redis is away, each node goes on at its last share.
//
// # The protocol
//
// A key holds one token bucket, and a record for each node that is in use. One Lua script changes it. A node calls the
// script with its demand, which is the rate that it used, or "unlimited" if its callers keep waiting. The script divides
// the rate by max-min fairness, and replies with two things:
//
//   - A grant of bytes, counted by the server's clock. The grants keep the total, whatever the clocks of the nodes do.
//   - A pace, at which the node hands those bytes to its callers. It keeps the flow even between two calls.
//
// A lease has to last until the next reply. Near to Redis a node calls every 25 ms and holds 100 ms of its share, which
// is also the size of the bucket. A node that is far away, or one of many on a client, needs a longer lease. It says
// how much longer, and gets a reservation: a part of the rate that flows to it alone, also between its calls. Its
// record then lives longer too. The reservations of a key never add up to more than the rate. One is lowered only
// after its node has confirmed the lower pace, so a newcomer waits for its share and the total does not rise.
//
// Each call has a serial number, so that one which the client sends twice is granted once. A node that goes idle, or
// is told to leave, returns its bytes and deletes its record. The record of a node that dies expires.
//
// A key has three settings: the stored rate, the pause, and the last configured rate that applied, which holds the nodes
// that have none. Each comes with the time of its last change. A node sends back with each call what it last heard, and
// the script keeps the later of the two. So the nodes restore what the server has lost. A key also has an epoch, which
// changes when it is made anew, and tells a node to report that loss.
//
// A busy node that is more than 30 ms from Redis calls once for each round trip, and holds three round trips of its share.
// One that uses under half of its share calls 2.5 times a second. One that has been idle for half a second leaves, so its
// next caller waits for a round trip, and a reader may fetch one chunk before it learns of a pause. The share of a node that
// dies goes to the others within half a second, plus twice the length of its lease beyond 100 ms.
//
// A key with a stored rate or pause has no expiry, so only the allkeys policies of Redis can evict it.
//
// # The states of a node
//
//	State     Callers                           Next
//	joining   wait for the first reply          online, offline or refused
//	online    are served out of the lease       offline or refused; joining when it goes idle
//	offline   are served at the last share      online, with the next reply, however late that is
//	refused   get the error                     online; joining when it goes idle
//
// A node goes offline when a call fails for a reason that may pass, or when its reply is overdue. Back online, it keeps
// to its old share for a while, because the others may not have found the server yet.
package cluster
