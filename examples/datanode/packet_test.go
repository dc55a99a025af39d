package main

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAPacketCutAtAnyByteIsAFailure(t *testing.T) {
	var wire bytes.Buffer
	testkit.OK(writePacket(&wire, testkit.Data(100)))
	for n := range wire.Len() {
		if _, err := readPacket(bytes.NewReader(wire.Bytes()[:n])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut after %d bytes: %v", n, err)
		}
	}
}

func TestAnOversizedPacketIsRefused(t *testing.T) {
	var wire bytes.Buffer
	testkit.OK(writePacket(&wire, testkit.Data(packetSize+1)))
	if _, err := readPacket(&wire); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v, want an error about the size", err)
	}
}
