package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestACopyThatWaitsForTheResetEndsWithItsReader(t *testing.T) {
	t.Parallel()
	_, flags := withQuota(t, "/dev/zero")
	cmd := command(t, flags...)
	r, w := newPipe(t)
	cmd.Stdout = w
	stderr := background(t, cmd)
	testkit.Must(io.CopyN(io.Discard, r, 100_000))
	stderr.await(t, "is spent; waiting until it resets at")
	testkit.OK(r.Close())
	endsBy(t, cmd, syscall.SIGPIPE)
}

func TestACopyThatIsTerminatedWastesNoQuota(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		path, flags := withQuota(t, "-q")
		cmd := command(t, flags...)
		in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
		testkit.OK(cmd.Start())
		testkit.Must(in.Write([]byte("seven b")))
		testkit.Must(io.CopyN(io.Discard, out, 7))
		testkit.OK(cmd.Process.Signal(signal))
		endsBy(t, cmd, signal)
		wantUsage(t, path, `^7B of`)
	}
}

func TestACopyIntoAClosedPipeWastesNoQuota(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t, testkit.File(t, testkit.Data(50_000)))
	cmd := command(t, flags...)
	r, w := newPipe(t)
	cmd.Stdout = w
	testkit.OK(errors.Join(r.Close(), cmd.Start()))
	endsBy(t, cmd, syscall.SIGPIPE)
	wantUsage(t, path, `^0B of`)
}

func TestAJobNamesTheProcessThatKeepsItsQuotaLocked(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t)
	cmd := command(t, flags...)
	in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
	stderr := background(t, cmd)
	testkit.Must(in.Write([]byte("a")))
	testkit.Must(io.CopyN(io.Discard, out, 1))
	holder := testkit.Must(os.Open(path))
	testkit.OK(syscall.Flock(int(holder.Fd()), syscall.LOCK_EX))
	testkit.Must(in.Write(make([]byte, 5000)))
	stderr.await(t, fmt.Sprint("waiting for the quota: .* is locked by process ", os.Getpid()))
	testkit.OK(errors.Join(syscall.Flock(int(holder.Fd()), syscall.LOCK_UN), holder.Close()))
	testkit.Must(io.CopyN(io.Discard, out, 5000))
}

func TestAnIdleJobDoesNotReadItsQuota(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t)
	startProxy(t, serve(t, echoAtEnd), flags...)
	testkit.OK(os.Remove(path)) // a look would make it again
	time.Sleep(5 * pollEvery)
	if _, err := os.Stat(path); err == nil {
		t.Error("the file is back")
	}
}
