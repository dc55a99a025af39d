package nice_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/nice"
)

// At its first rate the transfer would take half a minute. The target is far above the delays of a busy machine.
func TestTheKernelsRoundTripsRaiseTheRate(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	data := testkit.Data(2_000_000)
	for _, direction := range []string{"writes", "reads"} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			near, far := testkit.TCPPair(t)
			lim := testkit.Must(nice.New(4*throttle.MB, nice.WithTarget(time.Second)))
			var sender, receiver net.Conn = throttle.NewConn(near, nil, lim, throttle.WithShaping()), far
			watch, wrapped := lim.WatchWrites, sender
			if direction == "reads" {
				sender, receiver = far, throttle.NewConn(near, lim, nil, throttle.WithShaping())
				watch, wrapped = lim.WatchReads, receiver
			}
			testkit.OK(watch(wrapped))
			testkit.Within(t, "first rate", lim.Rate(), 10*throttle.KB, 100*throttle.KB)
			testkit.OK(receiver.SetDeadline(time.Now().Add(20 * time.Second)))
			go func() { _, _ = sender.Write(data) }()
			got := make([]byte, len(data))
			if _, err := io.ReadFull(receiver, got); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%v at %v, or the bytes differ", err, lim.Rate())
			}
		})
	}
}

func TestAClosedConnectionCannotBeWatched(t *testing.T) {
	c, _ := testkit.TCPPair(t)
	testkit.OK(c.Close())
	if err := testkit.Must(nice.New(throttle.MB)).WatchWrites(c); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
