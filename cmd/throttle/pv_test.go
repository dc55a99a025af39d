package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func numbered(lines int) []byte {
	var text bytes.Buffer
	for i := range lines {
		fmt.Fprintln(&text, i+1)
	}
	return text.Bytes()
}

// outputs runs cmd, and returns its standard output and standard error.
func outputs(t *testing.T, cmd *exec.Cmd) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); err != nil {
		t.Errorf("%q: %v: %s", cmd.Args, err, &errs)
	}
	return out.String(), errs.String()
}

func TestTheFlagsOfPvMeanTheSame(t *testing.T) {
	data := string(numbered(300))
	path := testkit.File(t, []byte(data))
	for args, want := range map[string]struct{ stdout, lastNumber string }{
		"--rate-limit 1m FILE":       {data, ""},
		"-pterab -cN name -i 2 FILE": {data, ""},
		"-rate -W FILE":              {data, ""},
		"-IC -B 1m -w 60 -H 9 FILE":  {data, ""},
		"-n FILE":                    {data, "100"},
		"-nb FILE FILE":              {data + data, "2184"},
		"-nlb FILE":                  {data, "300"},
		"-nl -s 600 FILE":            {data, "50"},
		"-nq FILE":                   {data, ""},
		"-fq FILE":                   {data, ""},
		"-n":                         {"", "0"},
		"-nW":                        {"", ""},
		"-S -s 5 FILE":               {data[:5], ""},
		"-nSs 1100 FILE FILE":        {data + data[:8], "100"},
		"-S FILE":                    {data, ""},
		"-s 5 FILE":                  {data, ""},
		"-lS -s 5 FILE":              {data[:10], ""},
	} {
		for _, program := range []string{binary, "pv"} {
			if _, err := exec.LookPath(program); err != nil {
				continue
			}
			stdout, stderr := outputs(t, exec.Command(program, strings.Fields(strings.ReplaceAll(args, "FILE", path))...))
			lines := strings.Split(strings.TrimSpace(stderr), "\n")
			if stdout != want.stdout || lines[len(lines)-1] != want.lastNumber {
				t.Errorf("%s %s: %d bytes and %q, want %d and %q", program, args, len(stdout), stderr, len(want.stdout), want.lastNumber)
			}
		}
	}
}

func TestTheOtherFlagsOfPvSayWhatToUse(t *testing.T) {
	fails(t, command(t, "-R1234", "-L1M"), "--rate-file")
	fails(t, command(t, "-burst", "1k", "-zz"), "write --burst")
	fails(t, command(t, "-i", "0,5"), "such as 0.5")
	fails(t, command(t, "help"), "throttle --help")
	fails(t, command(t, "-pX", "x"), "> /dev/null")
	fails(t, command(t, "--output=x"), "> FILE")
}

func TestAnUnattendedJobLogsPlainLines(t *testing.T) {
	t.Parallel()
	limit := testkit.File(t, []byte("1kB"))
	cmd := command(t, "-f", "-i0.1", "-N", "job", "--rate-file", limit, testkit.File(t, testkit.Data(1<<20)))
	stderr := background(t, cmd)
	stderr.await(t, `^`+stamp+`job: limit: 1kB/s \(8.00 kbit/s\)\n`+stamp+`job: \S+ of 1.00MiB 0% 0:00:\d\d \S+/s \S+ left\n`)
	testkit.OK(os.WriteFile(limit, []byte("Paused\r\n"), 0o600))
	stderr.await(t, "\n"+stamp+"job: limit: paused\n")
	testkit.OK(os.WriteFile(limit, []byte("off"), 0o600))
	testkit.OK(cmd.Wait())
	stderr.await(t, `\n`+stamp+`job: limit: off\n(.*\n)*`+stamp+`job: copied 1.00MiB in 0:00:\d\d at \S+/s\n$`)
	if regexp.MustCompile(`[^\n -~]`).MatchString(stderr.String()) {
		t.Errorf("there are control characters in %q", stderr)
	}
}

func TestWaitShowsNothingBeforeTheFirstByte(t *testing.T) {
	t.Parallel()
	cmd := command(t, "-fW", "-i0.1", "-L1M")
	in := testkit.Must(cmd.StdinPipe())
	stderr := background(t, cmd)
	time.Sleep(500 * time.Millisecond)
	if stderr.String() != "" {
		t.Errorf("it said %q", stderr)
	}
	testkit.Must(in.Write([]byte("x")))
	stderr.await(t, "^"+stamp+"limit: 1MiB/s.*\n"+stamp+"1B ")
}

func TestAPauseThatHoldsAJobUpGetsOneLine(t *testing.T) {
	t.Parallel()
	held, idle := command(t, "-L", "pause", testkit.File(t, []byte("x"))), command(t, "-qL", "pause", testkit.File(t, []byte("x")))
	stderr, quiet := background(t, held), background(t, idle)
	stderr.await(t, "paused by the limit")
	time.Sleep(3 * pollEvery)
	if strings.Count(stderr.String(), "\n") != 1 || quiet.String() != "" {
		t.Errorf("it said %q, and %q with -q", stderr, quiet)
	}
}

// With no timer and no signal to wait for, the runtime would end the program as deadlocked.
func TestAQuietPauseWaits(t *testing.T) {
	t.Parallel()
	path := testkit.File(t, []byte("x\n"))
	for name, args := range map[string][]string{
		"bytes":            {"-qL", "pause", path},
		"lines":            {"-qlL", "pause", path},
		"standard streams": {"proxy", "-qL", "pause", "--stdio", "--to", serve(t, flood)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := testkit.For(t, 2*time.Second)
			if out, err := exec.CommandContext(ctx, binary, args...).CombinedOutput(); ctx.Err() == nil || len(out) > 0 {
				t.Errorf("it ended with %v and %.200q", err, out)
			}
		})
	}
}

func TestALineOfAnyLengthPassesBeforeItEnds(t *testing.T) {
	t.Parallel()
	cmd := command(t, "-l", "-L", "100")
	in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
	background(t, cmd)
	go func() { _, _ = io.CopyN(in, testkit.Zeros{}, 100<<20) }()
	testkit.Must(io.CopyN(io.Discard, out, 100<<20))
}

func TestStopAtSizeLeavesTheRestOfAFile(t *testing.T) {
	for _, flags := range []string{"-Ss4", "-lSs2"} {
		f := testkit.Must(os.Open(testkit.File(t, numbered(4))))
		cmd := command(t, flags)
		cmd.Stdin = f
		if stdout, _ := outputs(t, cmd); stdout != "1\n2\n" {
			t.Errorf("%s wrote %q", flags, stdout)
		}
		if err := iotest.TestReader(struct{ io.Reader }{f}, []byte("3\n4\n")); err != nil {
			t.Errorf("%s: %v", flags, err)
		}
		testkit.OK(f.Close())
	}
}
