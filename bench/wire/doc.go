// Wire measures what a limit does to the network and to the disk: with throttle.WithShaping, without it, and with
// golang.org/x/time/rate. It prints Markdown tables, or with -plot the data for docs/wire.png. The
// scenarios whose names begin with "nice" measure that package, and -plot nice prints the data for docs/nice.png.
//
//	wire [-only CONTENDER] [-listen] [-cc NAME] [-dir DIR] [-rows REGEXP] [-seed N] [-plot] [SCENARIO]...
//
// Every trial has three network namespaces of its own, joined by veth pairs:
//
//	sender --> (tap) router (tbf bottleneck) --> receiver
//	sender <--       router (TUN delay)      <-- receiver
//
// An upload limits the sender's writes, and a download limits the receiver's reads. The namespaces have no names, so
// they end with the process. It needs Linux, root, /dev/net/tun, ip, tc and chrt. Package nice watches
// downloads without TCP timestamps only from Linux 6.2, so nice-paths needs that.
//
// The figures are:
//
//   - Worst interval: the most TCP payload that entered the router in any interval of that length, as a multiple of
//     the limit. Retransmissions count. A GSO packet counts in full at its one kernel timestamp.
//   - Reached: the bytes that the receiving program read, as a part of the limit. A backlog can take it above 100%.
//   - Delay: the time that a neighbour's small UDP packets took from the tap to the receiver, less the least such time.
//   - Retransmitted: the part of the bytes sent, from the senders' TCP_INFO.
//   - Time to the rate: from a change to the start of the first 250 ms in which the receiver read 95% of the rate.
//   - Changes: those after which the traffic of the third second was within 20% and 64 KiB of the rate.
package main
