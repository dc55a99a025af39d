//go:build linux

package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	tunPath    = "/dev/net/tun"
	maxDelayed = 1 << 14 // packets
)

// A delayLine is a TUN device that returns each packet after a fixed time. Not every kernel has netem.
type delayLine struct {
	tun     *os.File
	running sync.WaitGroup
}

type delayedPacket struct {
	due  time.Time
	data []byte
}

func newDelayLine(ns namespace, delay time.Duration) *delayLine {
	d := new(delayLine)
	ns.do(func() {
		fd := testkit.Must(unix.Open(tunPath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		request := testkit.Must(unix.NewIfreq(delayDevice))
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		testkit.OK(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
		d.tun = os.NewFile(uintptr(fd), tunPath)
	})
	packets := make(chan delayedPacket, maxDelayed)
	d.running.Go(func() { d.collect(packets, delay) })
	d.running.Go(func() { d.release(packets) })
	return d
}

func (d *delayLine) collect(packets chan<- delayedPacket, delay time.Duration) {
	defer close(packets)
	buf := make([]byte, mtu)
	for {
		n, err := d.tun.Read(buf)
		if err != nil {
			mustBeClosed(err)
			return
		}
		packets <- delayedPacket{time.Now().Add(delay), bytes.Clone(buf[:n])}
	}
}

// release waits on a timerfd, because time.Sleep rounds up to a millisecond and would send acknowledgements in groups.
func (d *delayLine) release(packets <-chan delayedPacket) {
	fd := testkit.Must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC))
	timer := os.NewFile(uintptr(fd), "timerfd")
	var expirations [8]byte
	for p := range packets {
		if wait := time.Until(p.due); wait > 0 {
			testkit.OK(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil))
			testkit.Must(timer.Read(expirations[:]))
		}
		if _, err := d.tun.Write(p.data); err != nil {
			mustBeClosed(err)
		}
	}
	testkit.OK(timer.Close())
}

func (d *delayLine) close() {
	testkit.OK(d.tun.Close())
	d.running.Wait()
}

func mustBeClosed(err error) {
	if !errors.Is(err, os.ErrClosed) {
		log.Fatalf("the delay line failed: %v", err)
	}
}
