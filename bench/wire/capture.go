//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"log"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A capture passes the start of each packet on a socket to a handler, with the time at which the kernel saw it.
type capture struct {
	fd         int
	handle     func(at time.Time, packet []byte)
	quit, done chan struct{}
}

func newCapture(fd int, handle func(at time.Time, packet []byte)) *capture {
	testkit.OK(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1))
	testkit.OK(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20))
	c := &capture{fd, handle, make(chan struct{}), make(chan struct{})}
	go c.run()
	return c
}

// run reads in batches, because waking for every packet would take CPU time from the transfer.
func (c *capture) run() {
	defer close(c.done)
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			c.drain()
		case <-c.quit:
			c.drain()
			return
		}
	}
}

func (c *capture) drain() {
	packet, control := make([]byte, 128), make([]byte, 64)
	for {
		n, controlLen, _, _, err := unix.Recvmsg(c.fd, packet, control, unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		testkit.OK(err)
		_, stamp, _, err := unix.ParseOneSocketControlMessage(control[:controlLen])
		if err != nil {
			log.Fatalf("a packet has no timestamp: %v", err)
		}
		seconds, nanoseconds := binary.NativeEndian.Uint64(stamp), binary.NativeEndian.Uint64(stamp[8:])
		c.handle(time.Unix(int64(seconds), int64(nanoseconds)), packet[:n])
	}
}

// stop returns after the last call of the handler. The socket stays open.
func (c *capture) stop() {
	close(c.quit)
	<-c.done
}
