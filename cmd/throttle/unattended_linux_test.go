package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestACopyOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	data := testkit.Data(10_000)
	for _, flag := range []string{"-f", "-n"} {
		r, w := newPipe(t)
		testkit.OK(r.Close())
		cmd := command(t, flag, "-L1M", testkit.File(t, data))
		cmd.Stderr = w
		if out, err := cmd.Output(); err != nil || string(out) != string(data) {
			t.Errorf("%s: %v, with %d bytes of output", flag, err, len(out))
		}
	}
}

func TestALostReaderEndsACopyThatIsHeldUp(t *testing.T) {
	t.Parallel()
	cmd := command(t, "-qL", "pause", testkit.File(t, []byte("x")))
	out := testkit.Must(cmd.StdoutPipe())
	stderr := background(t, cmd)
	testkit.OK(out.Close())
	if endsBy(t, cmd, syscall.SIGPIPE); stderr.String() != "" {
		t.Errorf("it said %q", stderr)
	}
}

func TestALogHasTheStartAndTheEndOfAPause(t *testing.T) {
	t.Parallel()
	limit := testkit.File(t, []byte("pause"))
	cmd := command(t, "--rate-file", limit, testkit.File(t, []byte("x")))
	stderr := background(t, cmd)
	stderr.await(t, "paused")
	testkit.OK(os.WriteFile(limit, []byte("1MB"), 0o600))
	testkit.OK(cmd.Wait())
	stderr.await(t, "^"+stamp+"throttle: paused by the rate file .*\n"+stamp+`throttle: resumed after \d+s; limit: 1MB/s .*\n$`)
}

func TestATerminatedCopySaysHowFarItCame(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"-Njob": "^" + stamp + `throttle: job: terminated after 1.00KiB of 1.00MiB\n$`, "-q": "^$", "-ni60": "^$",
	} {
		cmd := command(t, flag, "-s1M")
		in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
		stderr := background(t, cmd)
		testkit.Must(in.Write(make([]byte, 1024)))
		testkit.Must(io.ReadFull(out, make([]byte, 1024)))
		time.Sleep(pollEvery) // the count follows the write
		testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
		if endsBy(t, cmd, syscall.SIGTERM); !regexp.MustCompile(want).MatchString(stderr.String()) {
			t.Errorf("%s: it said %q, want %s", flag, stderr, want)
		}
	}
}

func TestAFullLogDoesNotHoldUpTermination(t *testing.T) {
	t.Parallel()
	_, w := newPipe(t)
	testkit.Must(w.Write(make([]byte, testkit.Must(unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)))))
	cmd := command(t, "-L100", "/dev/zero")
	out := testkit.Must(cmd.StdoutPipe())
	cmd.Stderr = w
	testkit.OK(cmd.Start())
	testkit.Must(out.Read(make([]byte, 1)))
	testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
	endsBy(t, cmd, syscall.SIGTERM)
}

func TestOnlyTheJournalGetsLinesWithoutATime(t *testing.T) {
	t.Parallel()
	for otherStream, want := range []string{"^throttle: ", "^" + stamp + "throttle: "} {
		r, w := newPipe(t)
		stat := testkit.Must(w.Stat()).Sys().(*syscall.Stat_t)
		cmd := command(t, "two\nlines")
		cmd.Stderr, cmd.Env = w, append(os.Environ(), fmt.Sprintf("JOURNAL_STREAM=%d:%d", stat.Dev, stat.Ino+uint64(otherStream)))
		_ = cmd.Run()
		testkit.OK(w.Close())
		if got := testkit.Must(io.ReadAll(r)); !regexp.MustCompile(want + ".*\n$").Match(got) {
			t.Errorf("it said %q, want one line like %s", got, want)
		}
	}
}

func TestATimetableGoesByTheZoneOfTheEnvironment(t *testing.T) {
	t.Parallel()
	// The slot for 2MB holds for two hours around the present time in Japan, and so not at the present time in UTC.
	japan := time.Now().In(time.FixedZone("", 9*3600))
	table := japan.Add(-time.Hour).Format("15:04") + ",2MB " + japan.Add(time.Hour).Format("15:04") + ",1MB"
	for _, c := range []struct{ tz, limit, want string }{
		{"JST-9", table, "limit: 2MB/s"},
		{"Asia/Tokio", "tz=Asia/Tokyo " + table, "limit: 2MB/s"},
		{"Asia/Tokio", "3MB", "limit: 3MB/s"},
	} {
		cmd := command(t, "-fL", c.limit)
		cmd.Env = append(os.Environ(), "TZ="+c.tz)
		if _, got := outputs(t, cmd); !strings.Contains(got, c.want) {
			t.Errorf("TZ=%s, -L %q: it said %q, want %s", c.tz, c.limit, got, c.want)
		}
	}
	cmd := command(t, "-L", table)
	cmd.Env = []string{"TZ=Asia/Tokio"}
	fails(t, cmd, "not a known time zone")
}
