package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// serve returns the address of a new server that calls handle for each connection, and then closes it.
func serve(t *testing.T, handle func(*net.TCPConn)) string {
	ln := testkit.Listen(t)
	go accept(ln, handle)
	return ln.Addr().String()
}

func accept(ln net.Listener, handle func(*net.TCPConn)) {
	for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
		go func(c net.Conn) {
			handle(c.(*net.TCPConn))
			_ = c.Close()
		}(c)
	}
}

// echoAtEnd replies only after the half-close.
func echoAtEnd(c *net.TCPConn) {
	data, _ := io.ReadAll(c)
	_, _ = c.Write(data)
}

func flood(c *net.TCPConn) { _, _ = io.CopyN(c, testkit.Zeros{}, 100<<20) }

func startProxy(t *testing.T, to string, args ...string) (addr string, stderr *transcript) {
	stderr = background(t, command(t, append([]string{"proxy", "--listen", "0", "--to", to}, args...)...))
	return stderr.await(t, `listening on (127\.0\.0\.1:\d+) `), stderr
}

// clientAddress is on loopback, and new in each run. Linux remembers reordering between two addresses, and then gives
// their sockets send buffers of megabytes, so that earlier traffic from 127.0.0.1 would change what the tests measure.
var clientAddress = &net.TCPAddr{IP: net.IPv4(127, byte(1+rand.N(250)), byte(rand.N(250)), 1)}

func connect(t *testing.T, addr string) *net.TCPConn {
	var dialer net.Dialer
	if runtime.GOOS == "linux" && strings.HasPrefix(addr, "127.") {
		dialer.LocalAddr = clientAddress
	}
	c := testkit.Must(dialer.Dial("tcp", addr))
	t.Cleanup(func() { _ = c.Close() })
	testkit.OK(c.SetDeadline(time.Now().Add(30 * time.Second)))
	return c.(*net.TCPConn)
}

func roundTrip(t *testing.T, addr string, data []byte) {
	c := connect(t, addr)
	testkit.Must(c.Write(data))
	testkit.OK(c.CloseWrite())
	if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, data) {
		t.Errorf("%v, with %d bytes of %d", err, len(got), len(data))
	}
}

func TestTheProxyLimitsEachDirectionAndPassesTheHalfClose(t *testing.T) {
	for args, least := range map[string]time.Duration{
		"-L 1MB":                  550 * time.Millisecond,
		"-L 1GB --up 1MB":         250 * time.Millisecond,
		"--down 0:00,1MB":         250 * time.Millisecond,
		"--client 1MB":            550 * time.Millisecond,
		"-L 1MB --period 100ms":   300 * time.Millisecond,
		"-L 100MB --client 100MB": 0,
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			addr, _ := startProxy(t, serve(t, echoAtEnd), strings.Fields(args)...)
			testkit.Within(t, "time", testkit.Timed(func() { roundTrip(t, addr, testkit.Data(350_000)) }), least, time.Minute)
		})
	}
}

func TestConnectionsOfOneClientShareItsLimit(t *testing.T) {
	addr, _ := startProxy(t, serve(t, echoAtEnd), "--client", "2MB")
	var wg sync.WaitGroup
	took := testkit.Timed(func() {
		for range 100 {
			wg.Go(func() { roundTrip(t, addr, testkit.Data(10_000)) })
		}
		wg.Wait()
	})
	testkit.Within(t, "time", took, 500*time.Millisecond, time.Minute)
}

func TestARefusedTargetFailsThatConnectionAlone(t *testing.T) {
	testkit.NeedsResets(t)
	ln := testkit.Listen(t)
	go accept(ln, echoAtEnd)
	addr, stderr := startProxy(t, ln.Addr().String())
	older := connect(t, addr)
	roundTrip(t, addr, []byte("so the older one is through"))
	time.Sleep(200 * time.Millisecond)
	testkit.OK(ln.Close())

	c, err := net.Dial("tcp", addr)
	if err == nil {
		_, err = io.ReadAll(c)
		testkit.OK(c.Close())
	}
	if stderr.await(t, "refused"); err == nil {
		t.Error("the client saw a clean end")
	}
	testkit.Must(older.Write([]byte("still here")))
	testkit.OK(older.CloseWrite())
	if got := string(testkit.Must(io.ReadAll(older))); got != "still here" {
		t.Errorf("the older connection got %q", got)
	}
}

func TestAFailureReachesTheOtherSide(t *testing.T) {
	testkit.NeedsResets(t)
	ended := make(chan error)
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) {
		testkit.Must(c.Write([]byte("x")))
		_, err := io.ReadAll(c)
		ended <- err
	}))
	c := connect(t, addr)
	testkit.Must(c.Read(make([]byte, 1)))
	testkit.OK(errors.Join(c.SetLinger(0), c.Close()))
	if err := <-ended; err == nil {
		t.Error("the server saw a clean end")
	}
}

func TestAReplyIsDeliveredThoughTheServerStoppedReading(t *testing.T) {
	reply := testkit.Data(20_000)
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) { testkit.Must(c.Write(reply)) }), "--down", "50kB")
	c := connect(t, addr)
	got := make([]byte, len(reply))
	for part := range slices.Chunk(got, 2000) {
		if _, err := io.ReadFull(c, part); err != nil {
			t.Fatal(err)
		}
		_, _ = c.Write([]byte("more"))
	}
	if _, err := c.Read(got); !bytes.Equal(got, reply) || err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the bytes differ, or the end is %v", err)
	}
}

func TestAResetIsPassedOnThoughTheClientKeepsWriting(t *testing.T) {
	testkit.NeedsResets(t)
	gone := make(chan struct{})
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) {
		testkit.Must(c.Write(testkit.Data(20_000)))
		testkit.Must(c.Read(make([]byte, 1)))
		testkit.OK(errors.Join(c.SetLinger(0), c.Close()))
		close(gone)
	}), "--down", "20kB")
	c := connect(t, addr)
	testkit.Must(c.Read(make([]byte, 1)))
	testkit.Must(c.Write([]byte("x")))
	<-gone
	_, writeErr := c.Write([]byte("more"))
	if _, err := io.ReadAll(c); err == nil && writeErr == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the end is %v", err)
	}
}

func TestAHalfCloseIsPassedOnThoughTheClientDoesNotRead(t *testing.T) {
	testkit.Wine.Skip(t, "the peer's half-close ends a waiting write, with no bytes and no error")
	ended := make(chan error, 1)
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) {
		go flood(c)
		testkit.OK(c.SetReadDeadline(time.Now().Add(20 * time.Second)))
		_, err := io.ReadAll(c)
		ended <- err
	}))
	c := connect(t, addr)
	time.Sleep(300 * time.Millisecond) // for the buffers to fill
	testkit.OK(c.CloseWrite())
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
