// Package direct stops a program that bypasses the proxy: one that moves more than 1 MB on a TCP connection to another
// machine, itself or in a descendant. It works on Linux, without privileges, and does nothing on other systems.
//
// It polls. Each look lists the descendants and their sockets in /proc, and asks sock_diag(7) for the byte counts of
// those that lead to another machine. Two steps are slow, and are left out where possible:
//
//   - Listing the descriptors of a process. That is repeated only if the process has run since.
//   - Finding the addresses of a socket, by which it can be asked for alone. That is done once for each TCP socket,
//     from a copy of its descriptor. Where the system refuses that copy, the kernel has to list all its sockets.
//
// A connection that one look has seen is counted to its end, since the kernel reports the final counts. That report
// names no owner, and Linux tells an unprivileged process nothing when another one connects. So a connection that both
// opens and closes between two looks is not seen, nor is one in another network namespace.
package direct
