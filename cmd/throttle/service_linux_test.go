package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// startService is startProxy for tests that need the process.
func startService(t *testing.T, to string, args ...string) (cmd *exec.Cmd, addr string, stderr *transcript) {
	cmd = command(t, append([]string{"proxy", "--listen", "0", "--to", to}, args...)...)
	stderr = background(t, cmd)
	return cmd, stderr.await(t, `listening on (\S+) `), stderr
}

func TestAKilledProxyResetsBothSides(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		ended := make(chan error, 1)
		cmd, addr, _ := startService(t, serve(t, func(c *net.TCPConn) {
			testkit.Must(c.Write([]byte("x")))
			_, err := io.ReadAll(c)
			ended <- err
		}))
		c := connect(t, addr)
		testkit.Must(c.Read(make([]byte, 1)))
		testkit.OK(cmd.Process.Signal(signal))
		_, err := io.ReadAll(c)
		for _, err := range []error{err, <-ended} {
			if !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("after %q, the end is %v", signal, err)
			}
		}
	}
}

func TestSIGTERMLetsAConnectionFinish(t *testing.T) {
	t.Parallel()
	cmd, addr, stderr := startService(t, serve(t, func(c *net.TCPConn) {
		testkit.Must(c.Write([]byte("x")))
		echoAtEnd(c)
	}), "--verbose")
	c := connect(t, addr)
	testkit.Must(c.Read(make([]byte, 1)))
	testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
	awaitClosed(t, addr)
	testkit.Must(c.Write([]byte("last")))
	testkit.OK(c.CloseWrite())
	if got, err := io.ReadAll(c); string(got) != "last" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	testkit.OK(cmd.Wait())
	stderr.await(t, fmt.Sprintf(`level=INFO msg="connection closed" client=%s target=\S+ up=4 down=5 duration=\S+ reset=false\n`, c.LocalAddr()))
}

func descriptors(cmd *exec.Cmd) int {
	return len(testkit.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))))
}

func TestClientsThatLeaveAPausedProxyHoldNothing(t *testing.T) {
	t.Parallel()
	limit := testkit.File(t, []byte("1kB"))
	cmd, addr, stderr := startService(t, serve(t, flood), "--rate-file", limit)
	idle := descriptors(cmd)
	var clients []*net.TCPConn
	for range 5 {
		clients = append(clients, connect(t, addr))
	}
	testkit.Eventually(t, "they are connected", func() bool { return descriptors(cmd) >= idle+10 })
	testkit.OK(os.WriteFile(limit, []byte("pause"), 0o600))
	stderr.await(t, "down: paused")
	for range 50 {
		clients = append(clients, connect(t, addr))
	}
	for i, c := range clients {
		if i < 5 {
			testkit.OK(c.SetLinger(0))
		}
		testkit.OK(c.Close())
	}
	// One client may have been accepted by the call that was under way, and the limit's file is open now and then.
	testkit.Eventually(t, "the descriptors are freed", func() bool { return descriptors(cmd) <= idle+2 })
	time.Sleep(300 * time.Millisecond)
	testkit.Within(t, "descriptors", descriptors(cmd), 0, idle+3)
}

func TestClientsBeyondTheDescriptorLimitWait(t *testing.T) {
	t.Parallel()
	script := `ulimit -n 64; exec "$0" proxy --listen 0 --to "$1" -L 100MB`
	stderr := background(t, exec.CommandContext(testkit.For(t, time.Minute), "sh", "-c", script, binary, serve(t, echoAtEnd)))
	addr, data := stderr.await(t, `listening on (\S+) `), testkit.Data(100_000)
	var wg sync.WaitGroup
	for range 120 {
		wg.Go(func() { roundTrip(t, addr, data) })
	}
	wg.Wait()
	if strings.Contains(stderr.String(), "throttle:") {
		t.Error(stderr)
	}
}

func TestMaxConnsMakesTheNextClientWait(t *testing.T) {
	t.Parallel()
	_, addr, _ := startService(t, serve(t, func(c *net.TCPConn) {
		testkit.Must(c.Write([]byte("x")))
		echoAtEnd(c)
	}), "--max-conns", "1")
	first, second, p := connect(t, addr), connect(t, addr), make([]byte, 1)
	testkit.Must(first.Read(p))
	testkit.OK(second.SetReadDeadline(time.Now().Add(300 * time.Millisecond)))
	if _, err := second.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the second client got %v", err)
	}
	testkit.OK(errors.Join(first.Close(), second.SetReadDeadline(time.Now().Add(20*time.Second))))
	testkit.Must(second.Read(p))
	fails(t, command(t, "proxy", "--max-conns=0"), "at least 1")
}

func TestSIGUSR1PrintsThePresentLine(t *testing.T) {
	t.Parallel()
	var out transcript
	cmd := command(t, "-L1kB", testkit.File(t, testkit.Data(1<<20)))
	cmd.Stdout = &out
	stderr := background(t, cmd)
	testkit.Eventually(t, "bytes arrive", func() bool { return out.String() != "" })
	testkit.OK(cmd.Process.Signal(syscall.SIGUSR1))
	stderr.await(t, `^`+stamp+`\S+ of 1.00MiB \d% 0:00:\d\d \S+/s \S+ left\n$`)
}

func TestABlockDeviceHasASize(t *testing.T) {
	out, err := exec.Command("losetup", "--find", "--show", "--read-only", testkit.File(t, testkit.Data(1<<20))).Output()
	if err != nil {
		t.Skip("a loop device needs root and losetup: ", err)
	}
	device := strings.TrimSpace(string(out))
	defer func() { testkit.OK(exec.Command("losetup", "--detach", device).Run()) }()
	if stdout, stderr := outputs(t, command(t, "-n", device)); stdout != string(testkit.Data(1<<20)) || !strings.HasSuffix(stderr, "100\n") {
		t.Errorf("%d bytes, and %q", len(stdout), stderr)
	}
}

func TestMaxConnsIsHeldToTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	script := `ulimit -n 64; exec "$0" proxy --listen 0 --to "$1" --max-conns 1000`
	stderr := background(t, exec.CommandContext(testkit.For(t, time.Minute), "sh", "-c", script, binary, serve(t, echoAtEnd)))
	addr := stderr.await(t, `listening on (\S+) `)
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() { roundTrip(t, addr, []byte("x")) })
	}
	wg.Wait()
	stderr.await(t, "allows only 16 connections")
}
