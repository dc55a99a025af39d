//go:build linux

package main

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// connect returns the ends of count connections, in no particular order.
func connect(n *network, lim limit, d direction, count int) (senders, receivers []net.Conn) {
	senderDials := (d == upload) != *listen
	client, server := n.receiver, n.sender
	if senderDials {
		client, server = server, client
	}
	var ln net.Listener
	server.do(func() {
		ln = testkit.Must(net.Listen("tcp", netip.AddrPortFrom(server.addr, 0).String()))
	})
	testkit.OK(ln.(*net.TCPListener).SetDeadline(time.Now().Add(10 * time.Second)))
	address := ln.Addr().String()
	dial := func() (net.Conn, error) { return lim.dial(address, d) }
	if *listen {
		ln = lim.listener(ln, d)
		dial = func() (net.Conn, error) { return net.Dial("tcp", address) }
	}

	dialled, accepted := make([]net.Conn, count), make([]net.Conn, count)
	var dialling sync.WaitGroup
	for i := range count {
		dialling.Go(func() { client.do(func() { dialled[i] = testkit.Must(dial()) }) })
	}
	for i := range count {
		accepted[i] = testkit.Must(ln.Accept())
	}
	dialling.Wait()
	testkit.OK(ln.Close())
	if senderDials {
		return dialled, accepted
	}
	return accepted, dialled
}

func socketOf(c net.Conn) *net.TCPConn {
	if wrapper, ok := c.(interface{ NetConn() net.Conn }); ok {
		return socketOf(wrapper.NetConn())
	}
	return c.(*net.TCPConn)
}

func tcpInfo(c net.Conn) (info *unix.TCPInfo) {
	testkit.OK(testkit.Must(socketOf(c).SyscallConn()).Control(func(fd uintptr) {
		info = testkit.Must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO))
	}))
	return info
}

// abort resets the connection, because a socket with unsent bytes would keep its namespace for minutes.
func abort(c net.Conn) {
	testkit.OK(socketOf(c).SetLinger(0))
	testkit.OK(c.Close())
}
