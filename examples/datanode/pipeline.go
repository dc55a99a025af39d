package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/throttle/throttle/period"
)

// writeBlock is the client. It sends a packet once every node has acknowledged the one before.
func writeBlock(c io.ReadWriter, block []byte) error {
	for i, data := range append(slices.Collect(slices.Chunk(block, packetSize)), nil) {
		if err := send(c, data); err != nil {
			return fmt.Errorf("packet %d: %w", i, err)
		}
	}
	return nil
}

// A node stores one replica. A real one would use the same limiter for all its transfers.
type node struct {
	name    string
	lim     *period.Limiter
	replica []byte
}

// serve receives a block until its empty packet or the first failure. The last node has a nil downstream.
func (n *node) serve(ctx context.Context, upstream, downstream net.Conn) {
	defer func() { _ = upstream.Close() }()
	for {
		data, err := readPacket(upstream)
		if err == nil && downstream != nil {
			err = send(downstream, data)
		}
		if err == nil {
			err = n.lim.Throttle(ctx, len(data))
		}
		if err != nil {
			_ = writeAck(upstream, fmt.Errorf("%s: %w", n.name, err)) // if this fails, upstream sees the close
			return
		}
		n.replica = append(n.replica, data...)
		if writeAck(upstream, nil) != nil || len(data) == 0 {
			return
		}
	}
}
