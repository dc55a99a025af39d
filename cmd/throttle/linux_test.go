//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

func endsBy(t *testing.T, cmd *exec.Cmd, want syscall.Signal) {
	t.Helper()
	_ = cmd.Wait()
	if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != want {
		t.Errorf("%v, want the signal %q", cmd.ProcessState, want)
	}
}

func TestAnInterruptEndsItAtOnce(t *testing.T) {
	// A shell that starts the tests in the background has them ignore the signal, which the command would inherit.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	defer signal.Reset(os.Interrupt)
	for _, limit := range []string{"1", "pause"} {
		cmd := command(t, "-L", limit, testkit.File(t, testkit.Data(1000)))
		screen, _ := terminal(t, cmd, 80)
		screen.await(t, "left")
		testkit.OK(cmd.Process.Signal(os.Interrupt))
		testkit.Within(t, "time", testkit.Timed(func() { endsBy(t, cmd, syscall.SIGINT) }), 0, 10*time.Second)
	}
}

func TestAClosedPipeEndsItQuietly(t *testing.T) {
	for _, limit := range []string{"100kB", "100MB"} { // small grants, and large ones
		cmd := command(t, "-L", limit, testkit.File(t, make([]byte, 5<<20)))
		out := testkit.Must(cmd.StdoutPipe())
		stderr := background(t, cmd)
		testkit.Must(out.Read(make([]byte, 1)))
		testkit.OK(out.Close())
		if endsBy(t, cmd, syscall.SIGPIPE); stderr.String() != "" {
			t.Errorf("it said %q", stderr)
		}
	}
}

// Only Linux answers on all of 127.0.0.0/8 without set-up.
func TestTheProxyIsFairBetweenClients(t *testing.T) {
	addr, _ := startProxy(t, serve(t, flood), "--down", "2MB")
	var meters [2]testkit.Meter
	for client, connections := range []int{1, 8} {
		d := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(2+client))}}
		for range connections {
			c := testkit.Must(d.Dial("tcp", addr))
			defer func() { testkit.OK(c.Close()) }()
			go func() { _, _ = io.Copy(&meters[client], c) }()
		}
	}
	testkit.Eventually(t, "3 MB arrive", func() bool { return meters[0].Total()+meters[1].Total() > 3e6 })
	testkit.Within(t, "the part of the client with one connection", float64(meters[0].Total())/3e6, 0.3, 0.75)
}

func TestTheProxyPacesItsSocketsUnlessToldNotTo(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	for flag, want := range map[string]int{"--no-shaping=false": 1, "--no-shaping": 0} {
		cmd := command(t, "proxy", "--listen=0", "--to", serve(t, flood), "--down=1MB", flag)
		addr := background(t, cmd).await(t, `listening on (\S+) `)
		testkit.Must(connect(t, addr).Read(make([]byte, 1)))
		process, err := unix.PidfdOpen(cmd.Process.Pid, 0)
		if err != nil {
			t.Skip(err)
		}
		paced := 0
		for theirs := range 50 {
			fd, err := unix.PidfdGetfd(process, theirs, 0)
			if errors.Is(err, unix.EBADF) {
				continue
			} else if err != nil {
				t.Skip(err)
			}
			if pace, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE); pace == 1_100_000 {
				paced++
			}
			testkit.OK(unix.Close(fd))
		}
		testkit.OK(unix.Close(process))
		testkit.Near(t, "paced sockets with "+flag, paced, want, 0)
	}
}

func TestOutputToAFileIsWrittenBack(t *testing.T) {
	input := testkit.File(t, make([]byte, 16<<20))
	dirty := func(args ...string) int64 {
		out := testkit.Must(os.Create(testkit.File(t, nil) + ".copy"))
		defer func() { testkit.OK(out.Close()) }()
		cmd := command(t, append(args, "-L10MB", "--burst=20MB", input)...)
		cmd.Stdout = out
		testkit.OK(cmd.Run())
		return testkit.Dirty(t, out)
	}
	if dirty("--no-shaping") < 10e6 {
		t.Skip("this file system keeps no dirty pages")
	}
	testkit.Within(t, "dirty bytes", dirty(), 0, 10e6)
}
