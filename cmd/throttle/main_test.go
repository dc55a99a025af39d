package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/internal/test/testkit"
)

// pollEvery is how often the command looks at a rate file and for pauses.
const pollEvery = 200 * time.Millisecond

// stamp matches the time that starts each line of a log.
const stamp = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d) `

// binary is the path of the command under test. TestMain builds one unless the environment names it.
var binary = os.Getenv("THROTTLE_TEST_BINARY")

func TestMain(m *testing.M) {
	if binary == "" {
		dir := testkit.Must(os.MkdirTemp("", "throttle"))
		defer func() { testkit.OK(os.RemoveAll(dir)) }()
		binary = filepath.Join(dir, "throttle.exe")
		if out, err := exec.Command("go", "build", "-ldflags=-s", "-o", binary, ".").CombinedOutput(); err != nil {
			panic(string(out))
		}
	}
	m.Run()
}

// command returns the built program, which is killed if it outlives the test or a minute.
func command(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(testkit.For(t, time.Minute), binary, args...)
}

func TestCopy(t *testing.T) {
	data := testkit.Data(300_000)
	first, last := testkit.File(t, data[:100_000]), testkit.File(t, data[200_000:])
	for name, c := range map[string]struct {
		args  []string
		stdin []byte
		least time.Duration
	}{
		"standard input":  {[]string{"-L", "1 MB/s"}, data, 300 * time.Millisecond},
		"files and input": {[]string{first, "-", last, "--rate=8Mbit"}, data[100_000:200_000], 300 * time.Millisecond},
		"burst":           {[]string{"-L1MB", "--burst", "100kB"}, data, 200 * time.Millisecond},
		"period":          {[]string{"-L1MB", "--period", "100ms"}, data, 300 * time.Millisecond},
		"bare number":     {[]string{"-L1000000"}, data, 300 * time.Millisecond},
		"timetable":       {[]string{"-L", "12:00,1MB 0:00,8Mbit TZ=Asia/Tokyo"}, data, 300 * time.Millisecond},
		"rate file":       {[]string{"--rate-file", testkit.File(t, []byte("\ufeff\r\n1 MB/s\r\n\r\n"))}, data, 300 * time.Millisecond},
		"a large grant":   {[]string{"-L10MB", "-s1k", testkit.File(t, data)}, nil, 30 * time.Millisecond},
		"no limit":        {nil, data, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := command(t, c.args...)
			cmd.Stdin = bytes.NewReader(c.stdin)
			took := testkit.Timed(func() {
				if out, err := cmd.CombinedOutput(); err != nil || !bytes.Equal(out, data) {
					t.Errorf("%v, with %d bytes of output", err, len(out))
				}
			})
			testkit.Within(t, "time", took, c.least, 20*time.Second)
		})
	}
}

// fails checks that cmd ends with one line on standard error that holds cause, and returns it.
func fails(t *testing.T, cmd *exec.Cmd, cause string) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	err := cmd.Run()
	if text := stderr.String(); err == nil || strings.Count(text, "\n") != 1 || !strings.Contains(text, cause) {
		t.Errorf("%q: %v, %q; want a failure and one line with %q", cmd.Args[1:], err, text, cause)
	}
	return stderr.String()
}

func TestMistakesGetOneLine(t *testing.T) {
	for cause, args := range map[string][]string{
		"bits or bytes?":                    {"-L", "10mb/s"},
		"empty":                             {"-L", ""},
		"missing.bin":                       {"missing.bin"},
		"directory":                         {t.TempDir()},
		"unknown flag":                      {"--fast"},
		"at least 1":                        {"--burst", "0"},
		"1ms to 24h":                        {"--period", "0s"},
		"give one of them":                  {"--burst", "1k", "--period", "1s"},
		"--rate and --rate-file":            {"-L1M", "--rate-file", "x"},
		`"8:00,2M" repeats`:                 {"-L", "08:00,1M 8:00,2M"},
		"up:down":                           {"-L", "10M:1M"},
		"--size":                            {"-s", "big"},
		"missing.txt":                       {"--rate-file", "missing.txt"},
		"it is empty":                       {"--rate-file", testkit.File(t, []byte("\r\n"))},
		"more than one":                     {"--rate-file", testkit.File(t, []byte("500\n800\n"))},
		"not a regular file":                {"--rate-file", t.TempDir()},
		"nothing to limit":                  {"proxy", "-q", "--listen=0", "--to=1", "-L1M", "--up=2M", "--down=2M"},
		"64 KiB":                            {"--rate-file", testkit.File(t, make([]byte, 1<<20))},
		"--listen needs":                    {"proxy", "--listen", "x", "--to", "1"},
		"or a program after --":             {"proxy", "--to", "1"},
		"--to needs":                        {"proxy", "--listen", "0", "--to", "localhost"},
		"--down: ":                          {"proxy", "-q", "--listen", "0", "--to", "1", "--down", "fast"},
		"--client: ":                        {"proxy", "--listen", "0", "--to", "1", "--client", "fast"},
		"write 500 or 500_000":              {"-L", "500.000"},
		"write 64 or 64_000":                {"--burst", "64.000"},
		`--client: rate "1.500": the point`: {"proxy", "--listen=0", "--to=1", "--client", "1.500"},
		`--up: slot "08:00,1.500B"`:         {"proxy", "--listen=0", "--to=1", "--up", "08:00,1.500B"},
		`: rate "1.500": the point`:         {"set", "1.500"},
		`the name "rate"`:                   {"--rate-file", testkit.File(t, []byte("rate: 5M\n"))},
		"for throttle proxy, with":          {"--listen", "80", "--to", "81"},
		"for copying":                       {"proxy", "-s", "5"},
		"before the flags":                  {"-L1M", "proxy", "--", "ls"},
		"write -L 5M":                       {"5M"},
		"quote a limit":                     {"-L", "1", "MB/s"},
		"--buffer-size":                     {"-B", "file"},
		"takes no argument":                 {"proxy", "-L", "1", "MB"},
	} {
		fails(t, command(t, args...), cause)
	}
}

func TestADoubtfulLimitIsRefusedAlikeInAFlagAndInAFile(t *testing.T) {
	t.Parallel()
	for text, cause := range map[string]string{
		"0.0": `write "off"`, "08:00,1M 19:00,0.00": `write "off"`, "1.500M": "write 1.5 or 1_500", "500.000": "write 500 or 500_000",
	} {
		fails(t, command(t, "-L", text), cause)
		fails(t, command(t, "--rate-file", testkit.File(t, []byte(text+" # why\r\n"))), cause)
	}
}

func TestOnlyAFlagOfPvMayBeGivenTwice(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--share", "--rate-file", "--redis", "--key", "--cap"} {
		fails(t, command(t, flag, "a", flag, "b"), flag+" is given twice")
	}
	if _, said := outputs(t, command(t, "-ff", "--no-shaping", "--no-shaping", "-L1k", "-L2k")); !strings.Contains(said, "limit: 2KiB/s") {
		t.Errorf("it said %q", said)
	}
}

func TestAWriteErrorIsReported(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer func() { testkit.OK(full.Close()) }()
	cmd := command(t, "-L", "1MB", testkit.File(t, testkit.Data(10)))
	cmd.Stdout = full
	_, err = full.Write([]byte("x"))
	fails(t, cmd, errors.Unwrap(err).Error()) // each system has its own words
}

func TestEachHelpListsEveryFlagOnceWithin80Columns(t *testing.T) {
	for _, name := range []string{"", "proxy", "set"} {
		flags, usage := define(newMode(name))
		help := fmt.Sprintf(usage, describeFlags(flags))
		flags.VisitAll(func(flag *pflag.Flag) {
			listed := regexp.MustCompile(`(?m)^  (-\w, |    )--`+flag.Name+` `).FindAllString(help, -1)
			if !flag.Hidden && len(listed) != 1 {
				t.Errorf("the help of %q lists --%s %d times", name, flag.Name, len(listed))
			}
		})
		for line := range strings.Lines(help) {
			testkit.Within(t, line, len(line), 1, 81)
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	for flag, want := range map[string]string{"--help": "--burst", "--version": "throttle "} {
		if out, err := command(t, flag).Output(); err != nil || !bytes.Contains(out, []byte(want)) {
			t.Errorf("%s: %q, %v", flag, out, err)
		}
	}
}

func TestAFileIsNotAppendedToItself(t *testing.T) {
	path := testkit.File(t, []byte("x"))
	f := testkit.Must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	defer func() { testkit.OK(f.Close()) }()
	cmd := command(t, "-L1", path)
	cmd.Stdout = f
	fails(t, cmd, "also the output")
}

// A transcript collects a running program's output.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (r *transcript) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.Write(p)
}

func (r *transcript) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// await returns the first group of a pattern, once that has appeared.
func (r *transcript) await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern + "()")
	testkit.Eventually(t, pattern, func() bool { return re.MatchString(r.String()) })
	return re.FindStringSubmatch(r.String())[1]
}

// background starts cmd, which ends with the test, and returns its standard error.
func background(t *testing.T, cmd *exec.Cmd) *transcript {
	stderr := new(transcript)
	cmd.Stderr = stderr
	testkit.OK(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return stderr
}

func TestARateFileSteersARunningCopy(t *testing.T) {
	t.Parallel()
	data, path := testkit.Data(3_000_000), testkit.File(t, []byte("pause"))
	set := func(text string) { testkit.OK(os.WriteFile(path, []byte(text), 0o600)) }
	var out transcript
	cmd := command(t, "--rate-file", path, testkit.File(t, data))
	cmd.Stdout = &out
	stderr := background(t, cmd)
	time.Sleep(3 * pollEvery)
	testkit.Near(t, "bytes during the pause", len(out.String()), 0, 0)

	set("1kB/s")
	testkit.Eventually(t, "bytes arrive", func() bool { return out.String() != "" })
	set("")
	stderr.await(t, "empty")
	set("0.0")
	stderr.await(t, "zero")
	set("10mb")
	stderr.await(t, "bits or bytes")
	testkit.OK(os.Remove(path))
	stderr.await(t, "--rate-file: open")
	before := len(out.String())
	time.Sleep(4 * pollEvery)
	testkit.Within(t, "bytes at the rate that was kept", len(out.String())-before, 1, 60_000)
	testkit.Near(t, "warnings", strings.Count(stderr.String(), "keeping the current limit\n"), 4, 0)

	set("0:00,off 12:00,1GB")
	if err := cmd.Wait(); err != nil || out.String() != string(data) {
		t.Errorf("%v, with %d bytes of output", err, len(out.String()))
	}
}

// newPipe returns both ends of a pipe, which are closed when the test ends.
func newPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	testkit.OK(err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestACopyIntoAClosedPipeFailsQuietly(t *testing.T) {
	cmd := command(t, "-L1MB", testkit.File(t, testkit.Data(1000)))
	r, w := newPipe(t)
	testkit.OK(r.Close())
	cmd.Stdout = w
	stderr := background(t, cmd)
	if err := cmd.Wait(); err == nil || stderr.String() != "" {
		t.Errorf("it ended with %v and %q", err, stderr)
	}
}
