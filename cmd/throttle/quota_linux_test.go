package main

import (
	"errors"
	"io"
	"syscall"
	"testing"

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
