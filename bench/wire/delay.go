//go:build linux

package main

import (
	"bytes"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	tunPath    = "/dev/net/tun"
	maxDelayed = 1 << 14 // packets
)

// A delayLine is a TUN device that returns each packet after a time. Not every kernel has netem.
type delayLine struct {
	tun     *os.File
	running sync.WaitGroup
	added   atomic.Int64 // to the delay of every packet from now on
}

type delayedPacket struct {
	due  time.Time
	data []byte
}

func newDelayLine(ns namespace, delay, jitter time.Duration) *delayLine {
	d := new(delayLine)
	ns.do(func() {
		fd := testkit.Must(unix.Open(tunPath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		request := testkit.Must(unix.NewIfreq(delayDevice))
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		testkit.OK(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
		d.tun = os.NewFile(uintptr(fd), tunPath)
	})
	// The first line is for the usual hosts, and there is one more for each distant host.
	lines := make([]chan delayedPacket, 1+len(distances))
	for i := range lines {
		lines[i] = make(chan delayedPacket, maxDelayed)
		d.running.Go(func() { d.release(lines[i]) })
	}
	d.running.Go(func() { d.collect(lines, delay, jitter) })
	return d
}

// collect draws a new jitter every 10 ms. Packets stay in order, so one for each would soon add up to the largest.
func (d *delayLine) collect(lines []chan delayedPacket, delay, jitter time.Duration) {
	var drawn time.Duration
	var drawnAt time.Time
	for buf := make([]byte, mtu); ; {
		n, err := d.tun.Read(buf)
		if err != nil {
			mustBeClosed(err)
			break
		}
		now := time.Now()
		if jitter > 0 && now.Sub(drawnAt) >= 10*time.Millisecond {
			drawn, drawnAt = rand.N(jitter), now
		}
		line, wait := distantHostOf(buf[:n]), delay
		if line > 0 {
			wait = distances[line-1]
		}
		lines[line] <- delayedPacket{now.Add(wait + drawn + time.Duration(d.added.Load())), bytes.Clone(buf[:n])}
	}
	for _, line := range lines {
		close(line)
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
