package main

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

const rate = throttle.MiB

func pipe() (near, far net.Conn, err error) {
	near, far = net.Pipe()
	return near, far, nil
}

func checkReplicas(t *testing.T, nodes []*node, want []byte) {
	t.Helper()
	for _, n := range nodes {
		if !bytes.Equal(n.replica, want) {
			t.Errorf("%s has %d bytes that differ from the %d wanted", n.name, len(n.replica), len(want))
		}
	}
}

func TestThreeReplicasAreWholeOverTCP(t *testing.T) {
	for _, size := range []int{0, 1, packetSize, 3*packetSize + 1} {
		nodes, block := newNodes(rate, rate, rate), testkit.Data(size)
		if err := replicate(t.Context(), block, nodes, loopback); err != nil {
			t.Errorf("%d bytes: %v", size, err)
		}
		checkReplicas(t, nodes, block)
	}
}

func TestTheSlowestNodeSetsTheRate(t *testing.T) {
	for name, rates := range map[string][]throttle.Rate{
		"all alike":      {rate, rate, rate},
		"first is slow":  {rate, 4 * rate, 4 * rate},
		"middle is slow": {4 * rate, rate, 4 * rate},
		"last is slow":   {4 * rate, 4 * rate, rate},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			// This is eight budgets and a byte, and the first budget is there at the start.
			nodes, block := newNodes(rates...), testkit.Data(4*rate+1)
			if took := testkit.Timed(func() { testkit.OK(replicate(t.Context(), block, nodes, pipe)) }); took != 4*time.Second {
				t.Errorf("the block took %v, want 4s", took)
			}
			checkReplicas(t, nodes, block)
		})
	}
}

func TestOneBudgetPassesEvery500ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newNodes(rate, rate, rate)
		done := make(chan error)
		go func() { done <- replicate(t.Context(), testkit.Data(2*rate), nodes, pipe) }()
		for budgets := range int64(4) {
			time.Sleep(499 * time.Millisecond)
			limit := (budgets + 1) * rate / 2
			for _, n := range nodes {
				testkit.Within(t, n.name+"'s bytes", n.lim.Stats().Bytes, limit-packetSize, limit)
			}
			time.Sleep(time.Millisecond)
		}
		testkit.OK(<-done)
	})
}

// A corrupter changes the last byte of the third packet that is written to it.
type corrupter struct {
	net.Conn
	packets int
}

func (c *corrupter) Write(p []byte) (int, error) {
	if c.packets++; c.packets == 3 {
		p = slices.Clone(p)
		p[len(p)-1]++
	}
	return c.Conn.Write(p)
}

func TestACorruptedPacketIsRefusedAndTheClientLearnsWhere(t *testing.T) {
	for i, want := range []string{
		"packet 2: node 1: wrong checksum",
		"packet 2: node 1: node 2: wrong checksum",
		"packet 2: node 1: node 2: node 3: wrong checksum",
	} {
		testkit.Virtual(t, fmt.Sprint("before node ", i+1), func(t *testing.T) {
			nodes, block := newNodes(rate, rate, rate), testkit.Data(5*packetSize)
			link := len(nodes)
			err := replicate(t.Context(), block, nodes, func() (near, far net.Conn, err error) {
				near, far = net.Pipe()
				if link--; link == i {
					near = &corrupter{Conn: near}
				}
				return near, far, nil
			})
			if err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
			checkReplicas(t, nodes, block[:2*packetSize])
		})
	}
}

func TestTheEndOfTheContextEndsAWaitAndReachesTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 700 * time.Millisecond
		start := time.Now()
		err := replicate(testkit.For(t, timeout), testkit.Data(4*rate), newNodes(rate, rate, rate), pipe)
		if took := time.Since(start); took != timeout || err == nil || !strings.Contains(err.Error(), "deadline exceeded") {
			t.Errorf("got %v after %v, want the context's error after %v", err, took, timeout)
		}
	})
}
