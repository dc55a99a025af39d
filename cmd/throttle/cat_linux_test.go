package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

func overwrite(path string, size int) {
	f := testkit.Must(os.OpenFile(path, os.O_WRONLY, 0))
	testkit.Must(f.Write(make([]byte, size)))
	testkit.OK(f.Close())
}

func TestBytesThatWereSentDoNotChangeWithTheirFile(t *testing.T) {
	t.Parallel()
	data := testkit.Data(60_000) // they fit into a pipe or a socket that nobody reads
	path := testkit.File(t, data)
	r, w := newPipe(t)
	copying := command(t, path)
	copying.Stdout = w
	testkit.OK(errors.Join(copying.Run(), w.Close()))

	overwritten, sent := make(chan struct{}), make(chan []byte)
	relaying := command(t, "proxy", "--stdio", "--to", serve(t, func(c *net.TCPConn) {
		testkit.OK(c.CloseWrite())
		<-overwritten
		sent <- testkit.Must(io.ReadAll(c))
	}))
	in := testkit.Must(os.Open(path))
	relaying.Stdin = in
	testkit.OK(errors.Join(relaying.Run(), in.Close()))

	overwrite(path, len(data))
	close(overwritten)
	for name, got := range map[string][]byte{"a pipe": testkit.Must(io.ReadAll(r)), "a socket": <-sent} {
		if !bytes.Equal(got, data) {
			t.Errorf("the reader of %s got other bytes", name)
		}
	}
}

// blockingPipe returns a pipe whose ends block, as those of a shell do.
func blockingPipe(t *testing.T) (r, w *os.File) {
	var fds [2]int
	testkit.OK(unix.Pipe2(fds[:], unix.O_CLOEXEC))
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestAStreamThatBecomesNonBlockingIsNotCut(t *testing.T) {
	t.Parallel()
	data := numbered(400_000)
	echo := serve(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })
	for _, args := range [][]string{{"-q"}, {"-l"}, {"proxy", "--stdio", "--to", echo}} {
		input, feed := blockingPipe(t)
		drain, output := blockingPipe(t)
		cmd := command(t, args...)
		cmd.Stdin, cmd.Stdout = input, output
		stderr := background(t, cmd)
		testkit.Must(feed.Write(data[:1]))
		testkit.Must(drain.Read(make([]byte, 1)))
		testkit.OK(errors.Join(unix.SetNonblock(int(input.Fd()), true), unix.SetNonblock(int(output.Fd()), true)))
		testkit.OK(errors.Join(input.Close(), output.Close()))
		go func() {
			_, _ = feed.Write(data[1:2])
			time.Sleep(50 * time.Millisecond) // so the input is empty
			_, _ = feed.Write(data[2:])
			_ = feed.Close()
		}()
		time.Sleep(200 * time.Millisecond) // so the output is full
		if got, err := testkit.Must(io.ReadAll(drain)), cmd.Wait(); err != nil || !bytes.Equal(got, data[1:]) {
			t.Errorf("%q: %v, with %d bytes, and %q", args, err, len(got), stderr)
		}
	}
}

func TestTheCountFollowsASlowReader(t *testing.T) {
	t.Parallel()
	cmd := command(t, "-bfn", "-i0.1", testkit.File(t, make([]byte, 20<<20)))
	out := testkit.Must(cmd.StdoutPipe())
	stderr := background(t, cmd)
	for read := 1_000_000; read <= 2_000_000; read += 1_000_000 {
		testkit.Must(io.CopyN(io.Discard, out, 1_000_000))
		testkit.Eventually(t, "the count is near what was read", func() bool {
			counts := strings.Fields("0 " + stderr.String())
			count := testkit.Must(strconv.Atoi(counts[len(counts)-1]))
			return count > read-300_000 && count <= read
		})
	}
}
