//go:build unix

// Package redistest runs a real Redis or Valkey server on a loopback port, for tests and benchmarks.
package redistest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A Server is a process that can be killed, frozen and started again on its port.
type Server struct {
	Addr string
	args []string
	dir  string
	cmd  *exec.Cmd
}

// Start returns a server that ends with the test. If there is no program for it, the test is skipped, or in CI fails.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s, err := New(t.TempDir(), args...)
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") != "true" {
		t.Skip("there is no redis-server or valkey-server on the PATH; make test fetches one where it can")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Kill)
	return s
}

// New starts a server that works in dir.
func New(dir string, args ...string) (s *Server, err error) {
	for range 5 { // another process may take the port first
		s = &Server{Addr: FreeAddr(), args: args, dir: dir}
		if err = s.Restart(); err == nil {
			return s, nil
		}
	}
	return nil, err
}

// FreeAddr returns a loopback address on which nothing listens just now.
func FreeAddr() string {
	ln := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { testkit.OK(ln.Close()) }()
	return ln.Addr().String()
}

// BusPort returns a free port for the bus of a cluster. It is below the range from which Linux gives ports to outgoing
// connections, one of which could otherwise take it before the server has started.
func BusPort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(20_000))
		if ln, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			testkit.OK(ln.Close())
			return port
		}
	}
}

// Restart starts a server that is not running, with no data, and waits until it is ready.
func (s *Server) Restart() error {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		if program, err = exec.LookPath("valkey-server"); err != nil {
			return err
		}
	}
	_, port, _ := net.SplitHostPort(s.Addr)
	s.cmd = exec.Command(program, append(slices.Clone(s.args), "--bind", "127.0.0.1", "--port", port, "--save", "")...)
	s.cmd.Dir = s.dir
	log := testkit.Must(s.cmd.StdoutPipe())
	if err := s.cmd.Start(); err != nil {
		return err
	}
	defer time.AfterFunc(30*time.Second, func() { _ = log.Close() }).Stop()
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		last = lines.Text()
		if strings.Contains(last, "Ready to accept") || strings.Contains(last, "Sentinel ID") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return nil
		}
	}
	s.Kill()
	return fmt.Errorf("%s did not start: %s", program, last)
}

// Kill ends the server without warning.
func (s *Server) Kill() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }

// Freeze stops the server with its connections open, or lets it go on.
func (s *Server) Freeze(frozen bool) {
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	testkit.OK(s.cmd.Process.Signal(signal))
}

// NoLog silences the client, for redis.SetLogger.
type NoLog struct{}

// Printf does nothing.
func (NoLog) Printf(context.Context, string, ...any) {}
