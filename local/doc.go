// Package local is one limit for all the processes of a machine, kept in a file. It needs no server.
//
// Every [Limiter] that is opened on the same file is a member. Busy members get the total by weight, and what one leaves
// goes to the others. A member that exits, is killed or is stopped holds nobody up. In any window T the members together
// are granted at most rate × T, plus the 100 ms of the rate that the file saves up, plus their leases, which are usually
// under 100 ms of the rate in all.
//
// # The algorithm
//
// The file is mapped into memory and changed only by atomic operations, so there is no lock to be left holding.
//
// It holds a token bucket as two counters: the bytes that members have reserved, and the bytes that the rate has earned.
// A member reserves a lease by adding to the first, and gets those bytes as the second passes them. Leases are thus
// served in order, and a member that dies wastes one.
//
// The size of a lease follows deficit round robin. The file holds a virtual time, in bytes for each unit of weight. A
// member may reserve what brings it up to that time, and one that is already there begins the next round by raising it.
// A member that the system ran late makes up for the rounds that it missed.
//
// While a member is in use, it also writes a record of itself ten times a second, and reads the settings and the records
// of the others. From those it has the rate, and the weight by which it makes a round last about 45 ms. The shares do
// not depend on that estimate.
//
// Only differences of the wall clock count, and only up to what the file saves up. So a reboot or a clock that is set
// neither stops the limit nor lifts it.
package local
