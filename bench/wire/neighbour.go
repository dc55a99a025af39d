//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A neighbour sends small numbered UDP packets through the bottleneck, over IPv4.
type neighbour struct {
	arrivals map[uint32]time.Time
	capture  *capture
	cancel   context.CancelFunc
	sending  sync.WaitGroup
}

// newNeighbour sends a packet after every one to five gaps.
func newNeighbour(n *network, gap time.Duration) *neighbour {
	const port = 9
	ctx, cancel := context.WithCancel(context.Background())
	nb := &neighbour{arrivals: map[uint32]time.Time{}, cancel: cancel}
	n.receiver.do(func() {
		fd := testkit.Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
		nb.capture = newCapture(fd, func(at time.Time, p []byte) { nb.arrivals[binary.BigEndian.Uint32(p)] = at })
		testkit.OK(unix.Bind(fd, &unix.SockaddrInet4{Port: port}))
	})
	var conn net.Conn
	n.sender.do(func() {
		conn = testkit.Must(net.DialUDP("udp", nil, &net.UDPAddr{IP: n.receiver.addr.AsSlice(), Port: port}))
	})
	nb.sending.Go(func() {
		for i := uint32(0); ctx.Err() == nil; i++ {
			testkit.Must(conn.Write(binary.BigEndian.AppendUint32(nil, i)))
			// A fixed interval could fall in step with the limiter's grants.
			time.Sleep(gap + rand.N(4*gap))
		}
		testkit.OK(conn.Close())
	})
	return nb
}

// close waits for the packets that are still in the queue, so that they do not count as lost.
func (nb *neighbour) close(queue time.Duration) {
	nb.cancel()
	nb.sending.Wait()
	time.Sleep(queue + 20*time.Millisecond)
	nb.capture.stop()
	testkit.OK(unix.Close(nb.capture.fd))
}

type probe struct {
	sent, delay time.Duration
	lost        bool
}

// probes pairs the arrivals with the times at the tap. Both are the kernel's, so Go's scheduler adds nothing.
func (nb *neighbour) probes(t *tap) (all []probe) {
	least := time.Hour
	for number, sent := range t.probes {
		arrived, ok := nb.arrivals[number]
		all = append(all, probe{sent.Sub(t.start), arrived.Sub(sent), !ok})
		if ok {
			least = min(least, arrived.Sub(sent))
		}
	}
	for i := range all {
		all[i].delay -= least
	}
	slices.SortFunc(all, func(a, b probe) int { return cmp.Compare(a.sent, b.sent) })
	return all
}
