// Datanode writes a block through a pipeline of three nodes on loopback, as HDFS does. Each node checks a packet, passes
// it on and pays its period limiter for it. Acknowledgements travel back from the last node to the client.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/period"
)

func main() {
	nodes := newNodes(2*throttle.MiB, 2*throttle.MiB, 2*throttle.MiB)
	block := make([]byte, 4*throttle.MiB)
	_, _ = rand.Read(block) // it cannot fail
	start := time.Now()
	if err := replicate(context.Background(), block, nodes, loopback); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes were acknowledged in %.1f s\n", len(block), time.Since(start).Seconds())
	for _, n := range nodes {
		fmt.Printf("%s: the replica is whole: %t, waits: %d\n", n.name, bytes.Equal(n.replica, block), n.lim.Stats().Waits)
	}
}

// newNodes returns a node for each rate, with Hadoop's period of 500 ms, which is the default.
func newNodes(rates ...throttle.Rate) (nodes []*node) {
	for i, rate := range rates {
		nodes = append(nodes, &node{name: fmt.Sprint("node ", i+1), lim: period.MustNew(rate)})
	}
	return nodes
}

// replicate connects the nodes in a row, from the last to the first, and writes the block to the first.
func replicate(ctx context.Context, block []byte, nodes []*node, connect func() (near, far net.Conn, err error)) error {
	var running sync.WaitGroup
	defer running.Wait()
	var head net.Conn
	for i := len(nodes) - 1; i >= 0; i-- {
		near, far, err := connect()
		if err != nil {
			return err
		}
		// Closing a node's upstream connection ends the node, so none outlives a failure.
		defer func() { _ = near.Close() }()
		downstream := head
		running.Go(func() { nodes[i].serve(ctx, far, downstream) })
		head = near
	}
	return writeBlock(head, block)
}

// loopback returns both ends of a TCP connection.
func loopback() (near, far net.Conn, err error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = ln.Close() }()
	if near, err = net.Dial("tcp", ln.Addr().String()); err != nil {
		return nil, nil, err
	}
	if far, err = ln.Accept(); err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	return near, far, nil
}
