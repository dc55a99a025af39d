//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	usualRoundTrip = 25 * time.Millisecond
	mtu            = 1500
	ethernetHeader = 14

	fromSender, toReceiver, delayDevice = "left", "right", "delay" // the router's devices
)

// A route describes the way from the sender to the receiver.
type route struct {
	roundTrip time.Duration // zero for usualRoundTrip
	link      throttle.Rate // of Ethernet frames through the bottleneck, or zero for none
	queue     time.Duration // how much of the link's rate the bottleneck holds
	jitter    time.Duration // the most that is added to the round trip at random
	ipv6      bool

	noTimestamps bool // the hosts do not agree on that TCP option
}

// payloadRate returns the TCP payload that the bottleneck carries in full frames.
func (r route) payloadRate() throttle.Rate {
	tcpIPHeaders := throttle.Rate(52)
	if r.noTimestamps {
		tcpIPHeaders = 40
	}
	return r.link * (mtu - tcpIPHeaders) / (mtu + ethernetHeader)
}

type host struct {
	namespace
	addr netip.Addr
}

// A network is the three namespaces of one trial.
type network struct {
	sender, receiver host
	router           namespace
	delay            *delayLine
}

func newNetwork(r route) *network {
	// Both ranges are reserved for documentation.
	ip, format, bits, everywhere := "ip -4", "192.0.2.%d", 30, "0.0.0.0/0"
	if r.ipv6 {
		ip, format, bits, everywhere = "ip -6", "2001:db8::%d", 126, "::/0"
	}
	addr := func(i int) netip.Addr { return netip.MustParseAddr(fmt.Sprintf(format, i)) }
	n := &network{
		sender:   host{testkit.Must(newNamespace()), addr(1)},
		receiver: host{testkit.Must(newNamespace()), addr(5)},
		router:   testkit.Must(newNamespace()),
	}
	n.setSysctls(r.ipv6)
	if r.noTimestamps {
		n.sender.sysctl("ipv4/tcp_timestamps", "0") // a connection has them only if both ends do, also over IPv6
	}
	n.delay = newDelayLine(n.router, cmp.Or(r.roundTrip, usualRoundTrip), r.jitter)

	for device, h := range map[string]host{fromSender: n.sender, toReceiver: n.receiver} {
		gateway := h.addr.Next()
		n.router.batch(ip,
			fmt.Sprintf("link add %s up type veth peer name eth0 netns %s", device, h.path()),
			fmt.Sprintf("address add %v/%d dev %s", gateway, bits, device))
		h.batch(ip,
			"link set eth0 up",
			fmt.Sprintf("address add %v/%d dev eth0", h.addr, bits),
			fmt.Sprintf("route add %s via %v congctl %s", everywhere, gateway, *congestion))
	}
	// The delay line returns each packet on its own device, where this rule no longer matches it.
	n.router.batch(ip,
		fmt.Sprintf("link set %s up txqueuelen %d", delayDevice, maxDelayed),
		fmt.Sprintf("route add %s dev %s table 100", everywhere, delayDevice),
		fmt.Sprintf("rule add to %v iif %s table 100", n.sender.addr, toReceiver))
	if r.link > 0 {
		// A larger burst would hide queueing, and with a smaller one late timers would slow the link.
		burst := max(2*(mtu+ethernetHeader), bytesIn(time.Millisecond, r.link))
		n.router.batch("tc", fmt.Sprintf("qdisc add dev %s root tbf rate %dbps burst %.0f limit %.0f",
			toReceiver, int64(r.link), burst, bytesIn(r.queue, r.link)))
	}
	return n
}

func (n *network) setSysctls(ipv6 bool) {
	if ipv6 {
		// Duplicate address detection would leave the addresses unusable for the first second.
		for _, ns := range []namespace{n.sender.namespace, n.router, n.receiver.namespace} {
			ns.sysctl("ipv6/conf/default/accept_dad", "0")
		}
		n.router.sysctl("ipv6/conf/all/forwarding", "1")
		return
	}
	n.router.sysctl("ipv4/ip_forward", "1")
	// Reverse path filtering would drop the packets that come out of the delay line.
	n.router.sysctl("ipv4/conf/all/rp_filter", "0")
	n.router.sysctl("ipv4/conf/default/rp_filter", "0")
}

func (n *network) close() {
	n.delay.close()
	n.sender.close()
	n.router.close()
	n.receiver.close()
}
