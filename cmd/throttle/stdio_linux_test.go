package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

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
