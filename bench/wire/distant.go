//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"time"
)

// distances are the round trips to the distant hosts, which are further addresses of the sender or the receiver.
var distances = []time.Duration{5 * ms, 25 * ms, 60 * ms, 100 * ms}

// distantAddr returns the address of a distant host, counted from 1. The range is reserved for documentation.
func distantAddr(host int) netip.Addr { return netip.AddrFrom4([4]byte{198, 51, 100, byte(host)}) }

// distantHostOf returns the distant host that an IP packet is from or for, or zero.
func distantHostOf(packet []byte) int {
	const source, destination = 12, 16
	for _, at := range []int{source, destination} {
		if addr := [4]byte(packet[at:]); packet[0]>>4 == 4 && netip.AddrFrom4(addr) == distantAddr(int(addr[3])) {
			return int(addr[3])
		}
	}
	return 0
}

// addDistantHosts gives their addresses to the sender or the receiver.
func (n *network) addDistantHosts(to host) {
	for i := range distances {
		addr := distantAddr(i + 1)
		to.batch("ip", fmt.Sprintf("address add %v/32 dev eth0", addr))
		n.router.batch("ip",
			fmt.Sprintf("route add %v via %v", addr, to.addr),
			fmt.Sprintf("rule add to %v iif %s table 100", addr, toReceiver))
	}
}
