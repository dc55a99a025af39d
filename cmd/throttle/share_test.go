package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"strings"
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
	copying := command(t, "--share", path, "--weight", "3", "-N", "dump\x1b", "-L", "400kB")
	copying.Stdin = testkit.Zeros{}
	warnings := background(t, copying)
	addr, _ := startProxy(t, serve(t, func(c *net.TCPConn) {
		go flood(c)
		_, _ = io.Copy(io.Discard, c)
	}), "--share", path, "-N", "relay", "-L", "800kB")
	c := connect(t, addr)
	go flood(c)
	go func() { _, _ = io.Copy(io.Discard, c) }()

	row := func(name string, weight int, rate string) string {
		return fmt.Sprintf(`  %s +\d+ +%d +%s\S*kB/s +\S+B +busy\n`, name, weight, rate)
	}
	share := []string{"--share", path}
	setUntil(t, `copies and proxy up: 400kB/s .*2 jobs active\n  NAME +PROCESS +WEIGHT +RATE +BYTES +STATE\n`, share...)
	setUntil(t, row("dump\ufffd", 3, `(2[789]|3[012])\d`), share...)
	setUntil(t, `(?s)proxy down: 800kB/s .*`+row("relay", 1, `[78]\d\d`), share...)
	warnings.await(t, "different limits, from 400kB/s")

	setUntil(t, `(?s)up: 40kB/s .*stored by throttle set.*down: 40kB/s`, append(share, "40kB")...)
	setUntil(t, `up: 40kB/s .*paused until resume`, append(share, "--up", "pause")...)
	warnings.await(t, `the shared limit ".*uplink" is paused`)
	setUntil(t, `down: 40kB/s [^;]*; 1 job`, share...)
	setUntil(t, `up: 40kB/s [^;]*; 2 jobs`, append(share, "resume")...)
	setUntil(t, `up: 400kB/s`, append(share, "reset")...)
}

func TestMistakesWithAShare(t *testing.T) {
	t.Parallel()
	path, text := filepath.Join(t.TempDir(), "uplink"), testkit.File(t, []byte("10MB\n"))
	for cause, args := range map[string][]string{
		"is not a throttle share file": {"--share", text, "-L1M"},
		"write the rate without it":    {"set", "--share", path, "-L", "2MB"},
		"pause, resume and reset":      {"set", "--share", path, "stop"},
		"--weight is for":              {"--weight", "2"},
		"weight 0 is out of range":     {"--share", path, "--weight", "0"},
		"--share and --redis":          {"--share", path, "--redis", "localhost:1"},
		"--burst and --share":          {"--share", path, "--burst", "1M"},
		"-l counts lines":              {"--share", path, "-l"},
		"nothing has used":             {"set", "--share", path},
		"set needs --share FILE":       {"set", "1MB"},
		"--stdio relays one":           {"proxy", "--stdio", "--listen", "0", "--to", "1"},
		"--to needs":                   {"proxy", "--stdio"},
	} {
		fails(t, command(t, args...), cause)
	}
	if _, stderr := outputs(t, command(t, "--share", path, text)); !strings.Contains(stderr, "nothing is limited") {
		t.Errorf("with no rate it says %q", stderr)
	}
}

func TestSetListsEveryJobWithItsState(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path, count := filepath.Join(dir, "uplink"), filepath.Join(dir, "count")
	for name, flags := range map[string][]string{
		"a": {"-L1kB"}, "b": {"-Lpause"}, "c": {"--quota", "10B/month", "--quota-file", count}, "d": nil,
	} {
		cmd := command(t, append(flags, "--share", path, "-N", name)...)
		if cmd.Stdin = (testkit.Zeros{}); flags == nil {
			cmd.Stdin, _ = newPipe(t)
		}
		background(t, cmd)
	}
	both := []string{"set", "--share", path, "--quota-file", count}
	want := map[string]string{"a": "busy", "b": "paused", "c": "waiting for its quota", "d": "idle"}
	testkit.Eventually(t, "the JSON has every job", func() bool {
		time.Sleep(100 * time.Millisecond)
		var state struct {
			Totals []struct {
				Rate int64
				Jobs []struct{ Name, State string }
			}
			Quota struct{ Used, Allowed int64 }
		}
		out, err := command(t, append(both, "--json")...).Output()
		if err != nil {
			return false // the files are yet to be made
		}
		testkit.OK(json.Unmarshal(out, &state))
		got := map[string]string{}
		for _, job := range state.Totals[0].Jobs {
			got[job.Name] = job.State
		}
		return maps.Equal(got, want) && state.Totals[0].Rate == 1000 && state.Quota.Used == 10 && state.Quota.Allowed == 10
	})
	setUntil(t, `(?s)2kB/s.*4 jobs, of which 1 active.*waiting for its quota\n.*quota: 10B of 10B used`, append(both[1:], "2kB")...)
}
