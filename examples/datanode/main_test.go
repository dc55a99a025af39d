package main

import (
	"bytes"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestBlocksArriveWholeAndTheCancelledOneInPart(t *testing.T) {
	blocks := newBlocks(3)
	var longest time.Duration
	for id, got := range testkit.Must(run(blocks)) {
		cancelled := id == 0
		if !bytes.HasPrefix(blocks[id], got.data) || (len(got.data) < blockSize) != cancelled || (got.err != nil) != cancelled {
			t.Errorf("block %d: %d bytes, %v", id, len(got.data), got.err)
		}
		longest = max(longest, got.took)
	}
	testkit.Within(t, "time", longest, time.Second, time.Minute)
}

func TestADamagedPacketIsNoticed(t *testing.T) {
	var wire bytes.Buffer
	testkit.OK(sendBlock(&wire, testkit.Data(100)))
	wire.Bytes()[50]++
	if _, err := receiveBlock(&wire); err == nil {
		t.Error("the packet was accepted")
	}
}
