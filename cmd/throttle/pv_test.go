package main

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/limitertest"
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
	for _, flag := range refusedFlags {
		fails(t, command(t, "-p"+flag.letter, "x"), flag.instead)
		fails(t, command(t, "--"+flag.name+"=x"), flag.instead)
	}
}

func TestIntervals(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"2": 2 * time.Second, " .5\r": 500 * time.Millisecond, "0": 100 * time.Millisecond, "5 M": 5 * time.Minute,
		"": 0, "-1": 0, "NaN": 0, "1e99": 0, "99999999999999999999": 0,
	} {
		if got, err := parseInterval(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("parseInterval(%q) = %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestAReportHasTheFiguresThatWereAskedFor(t *testing.T) {
	for want, show := range map[string]fields{
		"a?b: 25%":               {progress: true},
		"a?b: 0:00:10":           {timer: true},
		"a?b: 0:00:15 left":      {eta: true},
		"a?b: 2.00KiB/s":         {rate: true},
		"a?b: 1.00KiB/s average": {average: true},
		"a?b: 10.0KiB":           {bytes: true},
		"a?b: 10.0KiB of 40.0KiB 25% 0:00:10 2.00KiB/s 0:00:15 left": {true, true, true, true, false, true},
	} {
		m := meter{name: "a\x1bb", show: show, size: 40 << 10}
		m.restart(time.Unix(0, 0))
		m.add(sample{time.Unix(8, 0), 6 << 10})
		m.add(sample{time.Unix(10, 0), 10 << 10})
		if got := m.plain(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnUnattendedJobLogsPlainLines(t *testing.T) {
	t.Parallel()
	limit := testkit.File(t, []byte("1kB"))
	cmd := command(t, "-f", "-i0.1", "-N", "job", "--rate-file", limit, testkit.File(t, testkit.Data(1<<20)))
	stderr := background(t, cmd)
	stderr.await(t, `^job: limit: 1kB/s \(8.00 kbit/s\)\njob: \S+ of 1.00MiB 0% 0:00:\d\d \S+/s \S+ left\n`)
	testkit.OK(os.WriteFile(limit, []byte("Paused\r\n"), 0o600))
	stderr.await(t, "\njob: limit: paused\n")
	testkit.OK(os.WriteFile(limit, []byte("off"), 0o600))
	testkit.OK(cmd.Wait())
	stderr.await(t, `\njob: limit: off\n(.*\n)*job: copied 1.00MiB in 0:00:\d\d at \S+/s\n$`)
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
	stderr.await(t, "^limit: 1MiB/s.*\n1B ")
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

func TestLinesLeaveWholeAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, next := time.Now(), 1
		c := lineCopier{lim: bucket.MustNew(10), stopAt: math.MaxInt64, out: writerFunc(func(p []byte) {
			if at := time.Since(start); string(p) != fmt.Sprintln(next) || at != time.Duration(next)*100*time.Millisecond {
				t.Errorf("%q came at %v", p, at)
			}
			next++
		})}
		testkit.Must(c.write(numbered(30)))
		testkit.Near(t, "lines", c.written.Load(), 30, 0)
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestLineModeKeepsEveryByteHoweverTheInputIsCut(t *testing.T) {
	limitertest.Check(t, func(rt *rapid.T) {
		parts := rapid.SliceOf(rapid.StringMatching(`[a\r\n]{0,20}`)).Draw(rt, "reads")
		most := rapid.IntRange(1, 40).Draw(rt, "most")
		lines := strings.SplitAfter(strings.Join(parts, ""), "\n")
		want := strings.Join(lines[:min(most, len(lines))], "")
		var out strings.Builder
		lim := bucket.MustNew(1e9, bucket.WithBurst(3))
		c := lineCopier{out: &out, lim: lim, stopAt: int64(most)}
		for _, part := range parts {
			testkit.Must(c.write([]byte(part)))
		}
		begun := int64(strings.Count(strings.TrimSuffix(want, "\n"), "\n") + min(1, len(want)))
		if out.String() != want || lim.Stats().Bytes != begun {
			rt.Fatalf("wrote %q for %d grants, want %q for %d", &out, lim.Stats().Bytes, want, begun)
		}
	})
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
