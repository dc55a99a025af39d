package main

import (
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/internal/test/tlstest"
)

const (
	// segmentHeaders is the size of an IPv4 header and a TCP header with timestamps.
	segmentHeaders = 52
	// packetSeconds is long enough for several full segments at the lowest rate.
	packetSeconds = 12
)

// packets measures what a limited TCP writer puts on the wire, headers included.
func packets() {
	if !hasTCPInfo {
		fmt.Println("\nThe section on packets needs Linux.")
		return
	}
	type row struct {
		rate   int64
		secure bool
		ratios [2]float64
	}
	var rows []*row
	var wg sync.WaitGroup
	for _, secure := range []bool{false, true} {
		for _, rate := range []int64{throttle.KB, 4 * throttle.KB, 100 * throttle.KB} {
			r := &row{rate: rate, secure: secure}
			rows = append(rows, r)
			for i, c := range []contender{ourBucket, xTime} {
				wg.Go(func() { r.ratios[i] = wireRatio(c, rate, secure) })
			}
		}
	}
	wg.Wait()
	header("IP bytes against the limit, over 12 s", ourBucket.name, xTime.name+", with a burst of 10 ms")
	for _, r := range rows {
		protocol := "TCP"
		if r.secure {
			protocol = "TLS"
		}
		fmt.Printf("| %s at %v | %.2f× | %.2f× |\n", protocol, throttle.Rate(r.rate), r.ratios[0], r.ratios[1])
	}
}

// wireRatio returns the IP bytes that were sent for each byte that the limit allowed in that time.
func wireRatio(c contender, rate int64, secure bool) float64 {
	ln := listen()
	defer func() { _ = ln.Close() }()
	socket := testkit.Must(net.Dial("tcp", ln.Addr().String())).(*net.TCPConn)
	var near, far net.Conn = socket, testkit.Must(ln.Accept())
	if secure {
		near, far = handshake(near, far)
	}
	defer func() { _, _ = near.Close(), far.Close() }()

	total, before := packetSeconds*rate, ipBytesSent(socket)
	var wg sync.WaitGroup
	wg.Go(func() { testkit.Must(io.CopyN(io.Discard, far, total)) })
	took := testkit.Timed(func() { send(c.make(rate, 0).wrap(near), total, 32*throttle.KiB) })
	wg.Wait()
	return float64(ipBytesSent(socket)-before) / took.Seconds() / float64(rate)
}

// handshake returns both ends of a TLS session that is ready for data.
func handshake(near, far net.Conn) (client, server net.Conn) {
	client, server, err := tlstest.Pair(near, far)
	testkit.OK(err)
	return client, server
}
