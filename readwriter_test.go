package throttle_test

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A duplex is an endless stream that counts what is written to it, and how often it is closed.
type duplex struct {
	testkit.Zeros
	testkit.Meter
	closes int
}

func (d *duplex) Close() error {
	d.closes++
	return io.ErrNoProgress
}

func TestAReadWriterHasTwoRatesAndOneClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stream duplex
		var read testkit.Meter
		var readErr, writeErr error
		var wg sync.WaitGroup
		rw := throttle.NewReadWriter(&stream, newBucket(throttle.MB), newBucket(1000))
		wg.Go(func() { _, readErr = io.Copy(&read, rw) })
		wg.Go(func() { _, writeErr = io.Copy(rw, testkit.Zeros{}) })
		time.Sleep(10*time.Second + time.Millisecond)
		for range 2 {
			if err := rw.Close(); !errors.Is(err, io.ErrNoProgress) || stream.closes != 1 {
				t.Errorf("Close = %v, after %d closes of the stream", err, stream.closes)
			}
		}
		if took := testkit.Timed(wg.Wait); took != 0 || !errors.Is(readErr, net.ErrClosed) || !errors.Is(writeErr, net.ErrClosed) {
			t.Errorf("the copies ended after %v with %v and %v", took, readErr, writeErr)
		}
		testkit.Near(t, "read", read.Total(), 10*throttle.MB, 0.002)
		testkit.Near(t, "written", stream.Total(), 10_000/512*512, 0)
	})
}
