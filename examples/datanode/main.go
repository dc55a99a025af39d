// Datanode moves blocks over loopback as an HDFS DataNode does: all transfers share one period limiter, an operator
// raises the bandwidth while they run, and one of them is cancelled.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/period"
)

const (
	blockSize = 4 * throttle.MiB
	firstRate = 2 * throttle.MiB
	laterRate = 8 * throttle.MiB
)

// A transfer is what one client got.
type transfer struct {
	data []byte
	took time.Duration
	err  error
}

func main() {
	blocks := newBlocks(3)
	transfers, err := run(blocks)
	if err != nil {
		log.Fatal(err)
	}
	for id, t := range transfers {
		outcome := "complete"
		if t.err != nil {
			outcome = "cut short: " + t.err.Error()
		}
		size := float64(len(t.data)) / throttle.MiB
		fmt.Printf("block %d: %.2f MiB in %.2f s, %.2f MiB/s, %s\n", id, size, t.took.Seconds(), size/t.took.Seconds(), outcome)
	}
}

func newBlocks(n int) [][]byte {
	blocks := make([][]byte, n)
	for id := range blocks {
		blocks[id] = make([]byte, blockSize)
		_, _ = rand.Read(blocks[id]) // it cannot fail
	}
	return blocks
}

// run serves the blocks and fetches them all at once. It cancels the first, and then raises the bandwidth.
func run(blocks [][]byte) ([]transfer, error) {
	lim, err := period.New(firstRate, period.WithPeriod(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer func() { _ = ln.Close() }()
	firstBlock, cancel := context.WithCancel(context.Background())
	go serve(ln, lim, blocks, map[byte]context.Context{0: firstBlock})

	transfers := make([]transfer, len(blocks))
	var wg sync.WaitGroup
	for id := range blocks {
		wg.Go(func() {
			start := time.Now()
			data, err := fetch(ln.Addr().String(), byte(id))
			transfers[id] = transfer{data, time.Since(start), err}
		})
	}
	for lim.Stats().Bytes < blockSize/2 {
		time.Sleep(10 * time.Millisecond)
	}
	cancel()
	err = lim.SetRate(laterRate)
	wg.Wait()
	return transfers, err
}

// serve sends each client the block that it names, until the context of that block ends.
func serve(ln net.Listener, lim throttle.Limiter, blocks [][]byte, contexts map[byte]context.Context) {
	for {
		c, err := ln.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = c.Close() }()
			var id [1]byte
			if _, err := c.Read(id[:]); err != nil || int(id[0]) >= len(blocks) {
				return
			}
			var opts []throttle.Option
			if ctx, ok := contexts[id[0]]; ok {
				opts = append(opts, throttle.WithContext(ctx))
			}
			if err := sendBlock(throttle.NewConn(c, nil, lim, opts...), blocks[id[0]]); err != nil {
				log.Printf("server: block %d: %v", id[0], err)
			}
		}()
	}
}

func fetch(addr string, id byte) ([]byte, error) {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	if _, err := c.Write([]byte{id}); err != nil {
		return nil, err
	}
	return receiveBlock(c)
}
