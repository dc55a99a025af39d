package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// setUntil runs throttle set until what it prints matches a pattern.
func setUntil(t *testing.T, pattern string, args ...string) {
	t.Helper()
	testkit.Eventually(t, "throttle set prints "+pattern, func() bool {
		time.Sleep(100 * time.Millisecond)
		stdout, _ := outputs(t, command(t, append([]string{"set"}, args...)...))
		return regexp.MustCompile(pattern).MatchString(stdout)
	})
}

func TestCopiesAndProxiesShareAFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "uplink")
	copying := command(t, "--share", path, "--weight", "3", "-N", "dump\x1b", "-L", "400kB", "/dev/zero")
	warnings := background(t, copying)
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) {
		go flood(c)
		_, _ = io.Copy(io.Discard, c)
	}), "--share", path, "-N", "relay", "-L", "800kB")
	c := connect(t, addr)
	go flood(c)
	go func() { _, _ = io.Copy(io.Discard, c) }()

	row := func(name string, weight int, rate string) string {
		return fmt.Sprintf(`  %s +\d+ +%d +%s\S*kB/s +\S+B\n`, name, weight, rate)
	}
	share := []string{"--share", path}
	setUntil(t, `copies and proxy up: 400kB/s .*2 nodes in use\n  NAME +PROCESS +WEIGHT +RATE +BYTES\n`, share...)
	setUntil(t, row("dump\ufffd", 3, `(2[789]|3[012])\d`), share...)
	setUntil(t, `(?s)proxy down: 800kB/s .*`+row("relay", 1, `[78]\d\d`), share...)
	warnings.await(t, "different limits, from 400kB/s")

	setUntil(t, `(?s)up: 40kB/s .*stored by throttle set.*down: 40kB/s`, append(share, "40kB")...)
	setUntil(t, `up: 40kB/s .*paused until resume`, append(share, "--up", "pause")...)
	warnings.await(t, `the shared limit ".*uplink" is paused`)
	setUntil(t, `down: 40kB/s [^;]*; 1 node`, share...)
	setUntil(t, `up: 40kB/s [^;]*; 2 nodes`, append(share, "resume")...)
	setUntil(t, `up: 400kB/s`, append(share, "reset")...)
}

func TestMistakesWithAShare(t *testing.T) {
	t.Parallel()
	path, text := filepath.Join(t.TempDir(), "uplink"), testkit.File(t, []byte("10MB\n"))
	for cause, args := range map[string][]string{
		"is not a throttle share file": {"--share", text, "-L1M"},
		"--weight is for":              {"--weight", "2"},
		"weight 0 is out of range":     {"--share", path, "--weight", "0"},
		"--share and --redis":          {"--share", path, "--redis", "localhost:1"},
		"--burst and --share":          {"--share", path, "--burst", "1M"},
		"nothing has used":             {"set", "--share", path},
		"--share FILE, or both":        {"set", "1MB"},
		"--stdio relays one":           {"proxy", "--stdio", "--listen", "0", "--to", "1"},
		"--to needs":                   {"proxy", "--stdio"},
	} {
		fails(t, command(t, args...), cause)
	}
	if _, stderr := outputs(t, command(t, "--share", path, text)); !strings.Contains(stderr, "nothing is limited") {
		t.Errorf("with no rate it says %q", stderr)
	}
}

func TestStdioPassesOnBothHalfCloses(t *testing.T) {
	t.Parallel()
	data := testkit.Data(100_000)
	t.Run("the input ends first", func(t *testing.T) {
		t.Parallel()
		cmd := command(t, "proxy", "--stdio", "--to", serve(t, echoAtEnd), "-L", "1MB")
		cmd.Stdin = bytes.NewReader(data)
		took := testkit.Timed(func() {
			if stdout, stderr := outputs(t, cmd); stdout != string(data) || stderr != "" {
				t.Errorf("%d bytes came back, and %q", len(stdout), stderr)
			}
		})
		testkit.Within(t, "time", took, 150*time.Millisecond, 20*time.Second)
	})
	t.Run("the target ends first, and both streams are one socket", func(t *testing.T) {
		t.Parallel()
		got := make(chan []byte, 1)
		cmd := command(t, "proxy", "--stdio", "--to", serve(t, func(c *net.TCPConn) {
			_ = c.CloseWrite()
			got <- testkit.Must(io.ReadAll(c))
		}), "-L", "1MB")
		near, far := testkit.TCPPair(t)
		socket := testkit.Must(far.(*net.TCPConn).File())
		cmd.Stdin, cmd.Stdout = socket, socket
		testkit.OK(errors.Join(cmd.Start(), socket.Close(), far.Close()))
		testkit.Must(io.ReadAll(near))
		testkit.Must(near.Write(data))
		testkit.OK(errors.Join(near.(*net.TCPConn).CloseWrite(), cmd.Wait()))
		if !bytes.Equal(<-got, data) {
			t.Error("the bytes differ")
		}
	})
}

func TestAStdioStreamThatIsCutDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	t.Run("the target resets", func(t *testing.T) {
		t.Parallel()
		cmd := command(t, "proxy", "--stdio", "--to", serve(t, func(c *net.TCPConn) {
			_, _ = c.Read([]byte{0})
			_ = c.SetLinger(0)
			_ = c.Close()
		}))
		r, w := newPipe(t)
		cmd.Stdin = r
		testkit.Must(w.Write([]byte{0}))
		fails(t, cmd, "reset")
	})
	for name, cut := range map[string]func(*exec.Cmd){
		"the input fails": func(cmd *exec.Cmd) {
			cmd.Stdin = testkit.Must(os.Open(t.TempDir()))
			fails(t, cmd, "is a directory")
		},
		"a signal comes": func(cmd *exec.Cmd) {
			cmd.Stdin = testkit.Zeros{}
			out := testkit.Must(cmd.StdoutPipe())
			testkit.OK(cmd.Start())
			testkit.Must(out.Read([]byte{0}))
			testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
			endsBy(t, cmd, syscall.SIGTERM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			end := make(chan error, 1)
			cut(command(t, "proxy", "--stdio", "-L", "100kB", "--to", serve(t, func(c *net.TCPConn) {
				_, writeErr := c.Write([]byte{0})
				_, err := io.Copy(io.Discard, c)
				end <- errors.Join(writeErr, err)
			})))
			if err := <-end; !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("the target saw %v, want a reset", err)
			}
		})
	}
}
