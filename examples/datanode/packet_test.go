package main

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestABlockCutAtAnyByteIsAFailure(t *testing.T) {
	var wire bytes.Buffer
	testkit.OK(sendBlock(&wire, testkit.Data(100)))
	for n := range wire.Len() {
		if _, err := receiveBlock(bytes.NewReader(wire.Bytes()[:n])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut after %d bytes: %v", n, err)
		}
	}
}
