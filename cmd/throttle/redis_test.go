//go:build unix

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

func set(t *testing.T, addr string, args ...string) string {
	out, err := command(t, append([]string{"set", "--redis", addr, "--key", "k"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestSetPrintsTheState(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	const unused = "no rate stored; 0 jobs active\n"
	if got, want := set(t, addr), "copies and proxy up: "+unused+"proxy down: "+unused; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	const stored = "copies and proxy up: 2MB/s (16.0 Mbit/s), stored by throttle set; 0 jobs active\n"
	if got := set(t, addr, "--up", "2MB"); !strings.HasPrefix(got, stored) || !strings.Contains(got, "no job uses") {
		t.Errorf("got %q, want %q and a warning", got, stored)
	}
	set(t, addr, "reset")
	background(t, command(t, "--redis", addr, "--key", "k", "-L", "1kB", "/dev/zero"))
	const used = "copies and proxy up: 1kB/s (8.00 kbit/s), the lowest configured rate of the jobs; paused until resume; 1 job active\n"
	testkit.Eventually(t, used, func() bool {
		got := set(t, addr, "pause")
		return strings.HasPrefix(got, used) && !strings.Contains(got, "no job")
	})
}

func TestACopyThatEndsGivesItsShareBack(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { testkit.OK(client.Close()) }()
	var stderr transcript
	cmd := command(t, "--redis", addr, "--key", "k", "-L", "1MB", testkit.File(t, testkit.Data(50_000)))
	cmd.Stderr = &stderr
	testkit.OK(cmd.Run())
	fields := strings.Join(testkit.Must(client.HKeys(t.Context(), "k").Result()), " ")
	// A node that a stalled machine has sent offline leaves its record to expire.
	if !strings.Contains(fields, "tokens") || strings.Contains(fields, "node:") && stderr.String() == "" {
		t.Errorf("the key has the fields %s", fields)
	}
}

func TestCopiesShareALimitThatAnOperatorSet(t *testing.T) {
	t.Parallel()
	addr, data := redistest.Start(t).Addr, testkit.Data(500_000)
	path := testkit.File(t, data)
	set(t, addr, "1", "MB/s")
	var wg sync.WaitGroup
	took := testkit.Timed(func() {
		for range 3 {
			wg.Go(func() {
				out, err := command(t, "--redis", "redis://"+addr, "--key", "k", "-L", "1GB", "--fallback", "1kB", path).Output()
				if err != nil || !bytes.Equal(out, data) {
					t.Errorf("%v, with %d bytes of output", err, len(out))
				}
			})
		}
		wg.Wait()
	})
	testkit.Within(t, "time", took, time.Second, time.Minute)
}

func TestACopyOutlivesItsServer(t *testing.T) {
	t.Parallel()
	server, data := redistest.Start(t), testkit.Data(2_000_000)
	var out transcript
	cmd := command(t, "--redis", server.Addr, "--key", "k", "-L", "1MB", "--fallback", "1MB", testkit.File(t, data))
	cmd.Stdout = &out
	stderr := background(t, cmd)
	testkit.Eventually(t, "bytes arrive", func() bool { return out.String() != "" })
	server.Kill()
	if err := cmd.Wait(); err != nil || out.String() != string(data) || !strings.Contains(stderr.String(), "going on alone at 1MB/s") {
		t.Errorf("%v, with %d bytes of output, and %q", err, len(out.String()), stderr)
	}
}

func TestAProxyFollowsWhatIsSet(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t).Addr
	set(t, server, "--down", "PAUSE")
	set(t, server, "3MB")
	addr, stderr := startProxy(t, serve(t, echoAtEnd), "--redis", server, "--key", "k", "-L", "5MB")
	var wg sync.WaitGroup
	wg.Go(func() { roundTrip(t, addr, testkit.Data(100_000)) })
	stderr.await(t, "up for all jobs: 3MB/s")
	stderr.await(t, "down for all jobs: paused")
	set(t, server, "reset")
	set(t, server, "resume")
	stderr.await(t, "down for all jobs: 5MB/s")
	wg.Wait()
}

func TestRedisMistakesShowNoPassword(t *testing.T) {
	t.Parallel()
	addr, path := redistest.Start(t, "--requirepass", "sesame").Addr, testkit.File(t, []byte("x"))
	for cause, args := range map[string][]string{
		"WRONGPASS":         {"set", "--redis", "redis://:sesame2@" + addr, "--key", "k", "1M"},
		"NOAUTH":            {"set", "--redis", addr, "--key", "k", "pause"},
		"percent-encoded":   {"--redis", "redis://:ses%ame/sesame@" + addr, "--key", "k", path},
		"both --redis":      {"--key", "k", path},
		"give one of them":  {"--redis", addr, "--key", "k", "--burst", "1k", path},
		"unknown shorthand": {"-redis=redis://:sesame@" + addr},
		"not a number":      {"set", "redis://:sesame@" + addr, "--key", "k", "1M"},
		"one value":         {"set", "--up", "1M", "--down", "2M"},
		"USER:PASSWORD@ may stand before the host": {"set", "--redis", "foo://x", "--key", "k"},
		"--fallback": {"--redis", addr, "--key", "k", "--fallback", "slow", path},
	} {
		if text := fails(t, command(t, args...), cause); strings.Contains(text, "sesame") {
			t.Errorf("%q shows the password", text)
		}
	}
	// On a slow machine these may first warn that Redis is late.
	for _, args := range [][]string{{"--fallback=1", testkit.File(t, testkit.Data(100))}, {"proxy", "--listen=0", "--to=1", "--fallback=1"}} {
		out, err := command(t, append(args, "--redis", "redis://:sesame2@"+addr, "--key", "k")...).CombinedOutput()
		if err == nil || !bytes.Contains(out, []byte("WRONGPASS")) || bytes.Contains(out, []byte("sesame")) {
			t.Errorf("%v, %q", err, out)
		}
	}
	t.Run("alone before the host", func(t *testing.T) { set(t, "redis://sesame@"+addr, "1M") })
	t.Run("from the environment", func(t *testing.T) {
		cmd := command(t, "set", "--redis", addr, "--key", "k", "1M")
		cmd.Env = append(cmd.Environ(), "REDISCLI_AUTH=sesame")
		testkit.OK(cmd.Run())
	})
}

func TestARefusalEndsTheConnectionsOfAProxy(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t).Addr
	addr, stderr := startProxy(t, serve(t, flood), "--redis", server, "--key", "k", "-L", "100kB")
	c := connect(t, addr)
	testkit.Must(c.Read(make([]byte, 1)))
	client := redis.NewClient(&redis.Options{Addr: server})
	testkit.OK(errors.Join(client.Set(t.Context(), "k:down", "text", 0).Err(), client.Close()))
	if _, err := io.ReadAll(c); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the end is %v", err)
	}
	stderr.await(t, "WRONGTYPE")
}

func TestAPauseLeftInRedisGetsOneLine(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	set(t, addr, "pause")
	cmd := command(t, "--redis", addr, "--key", "k", testkit.File(t, []byte("x")))
	background(t, cmd).await(t, `the shared limit "k" is paused`)
	set(t, addr, "resume")
	testkit.OK(cmd.Wait())
}

func TestALimitOfLinesIsNotCalledBytesWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	cmd := command(t, "-l", "--redis", server.Addr, "--key", "k", "-L", "1000", "--fallback", "100", testkit.File(t, []byte("a\nb\n")))
	if stdout, stderr := outputs(t, cmd); stdout != "a\nb\n" || !strings.Contains(stderr, "going on alone at 100 lines/s") {
		t.Errorf("got %q, and %q", stdout, stderr)
	}
}

func TestASharedLimitWorksWithoutSHA1OverAUnixSocket(t *testing.T) {
	t.Parallel()
	dir := testkit.Must(os.MkdirTemp("", "redis")) // t.TempDir can be too long for the address of a socket
	t.Cleanup(func() { testkit.OK(os.RemoveAll(dir)) })
	socket := filepath.Join(dir, "socket")
	redistest.Start(t, "--unixsocket", socket)
	run := func(args ...string) string {
		cmd := command(t, append(args, "--redis", "unix://"+socket, "--key", "k")...)
		cmd.Env = append(cmd.Environ(), "GODEBUG=fips140=only")
		stdout, stderr := outputs(t, cmd)
		return stdout + stderr
	}
	if got := run("set", "3MB"); !strings.Contains(got, "proxy down: 3MB/s") {
		t.Errorf("set printed %q", got)
	}
	if got := run("--fallback=1", testkit.File(t, []byte("the data"))); !strings.HasPrefix(got, "the data") {
		t.Errorf("the copy printed %q", got)
	}
}

func TestNodesWithDifferentLimitsAreAllWarned(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	var logs []*transcript
	for _, limit := range []string{"1kB", "10kB"} {
		logs = append(logs, background(t, command(t, "-q", "--redis", addr, "--key", "k", "-L", limit, "/dev/zero")))
	}
	for _, stderr := range logs {
		stderr.await(t, `"k" for copies and proxy up: its jobs have different limits, from 1kB/s .* to 10kB/s`)
	}
	testkit.Eventually(t, "set shows it", func() bool { return strings.Contains(set(t, addr), "differ up to 10kB/s") })
}

func TestARateFromSetOutlivesARestartOfRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	set(t, server.Addr, "1kB")
	var out transcript
	cmd := command(t, "--redis", server.Addr, "--key", "k", "--fallback=1", testkit.File(t, testkit.Data(100_000)))
	cmd.Stdout = &out
	stderr := background(t, cmd)
	testkit.Eventually(t, "the node has joined", func() bool { return len(out.String()) > 100 })
	server.Kill()
	testkit.OK(server.Restart())
	stderr.await(t, "Redis has lost what throttle set stored; going on with the limit 1kB/s")
	if got := set(t, server.Addr); !strings.HasPrefix(got, "copies and proxy up: 1kB/s (8.00 kbit/s), stored") {
		t.Errorf("set printed %q", got)
	}
}

func TestASharedLimitWithoutAnyRateSaysSo(t *testing.T) {
	t.Parallel()
	addr, path := redistest.Start(t).Addr, testkit.File(t, []byte("x"))
	expect := func(warnings int, args ...string) {
		t.Helper()
		_, stderr := outputs(t, command(t, append(args, "--redis", addr, "--key", "k", path)...))
		if strings.Count(stderr, "nothing is limited") != warnings {
			t.Errorf("%q: got %q, want %d warnings", args, stderr, warnings)
		}
	}
	expect(1)
	expect(0, "-L", "off")
	expect(0, "--cap", "1MB")
	set(t, addr, "off")
	expect(0)
}

func TestAJobDoesNotStartWithoutRedisUnlessItHasAFallback(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	for _, args := range [][]string{{testkit.File(t, []byte("x"))}, {"proxy", "-q", "--listen=0", "--to=1"}} {
		fails(t, command(t, append(args, "-L1MB", "--redis", server.Addr, "--key", "k")...), "--fallback")
	}
}

func TestAPauseOutlivesARestartOfRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	set(t, server.Addr, "100kB")
	set(t, server.Addr, "pause")
	var out transcript
	cmd := command(t, "--redis", server.Addr, "--key", "k", "-L10MB", testkit.File(t, []byte("x")))
	cmd.Stdout = &out
	stderr := background(t, cmd)
	stderr.await(t, "is paused")
	server.Kill()
	testkit.OK(server.Restart())
	stderr.await(t, "Redis has lost what throttle set stored; going on with the limit paused")
	if got := set(t, server.Addr); !strings.Contains(got, "100kB/s (800 kbit/s), stored by throttle set; paused") || out.String() != "" {
		t.Errorf("set printed %q, and the copy %q", got, &out)
	}
}

func TestWhatWasStoredForUploadsIsCarriedOver(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { testkit.OK(client.Close()) }()
	testkit.OK(client.HSet(t.Context(), "k:up", "version", 1, "rate", 5000, "paused", 1).Err())
	testkit.OK(client.HSet(t.Context(), "k", "version", 1, "rate", 9000).Err())
	_, stderr := startProxy(t, "1", "--redis", addr, "--key", "k")
	if got := testkit.Must(client.HMGet(t.Context(), "k", "rate", "paused").Result()); got[0] != "5000" || got[1] != "1" {
		t.Errorf("the key has %v, and the proxy said %q", got, stderr)
	}
	set(t, addr, "resume")
	set(t, addr, "reset")
	if got := set(t, addr); !strings.HasPrefix(got, "copies and proxy up: no rate stored; 0 jobs") {
		t.Errorf("set printed %q", got)
	}
}

func TestLinesAndBytesDoNotShareAKey(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	job := func(flags string) *exec.Cmd {
		return command(t, flags, "--redis", addr, "--key", "k", testkit.File(t, []byte("x\n")))
	}
	outputs(t, job("-L1MB"))
	fails(t, job("-lL5"), `the key "k" counts bytes`)
	if got := set(t, addr); !strings.Contains(got, "up: 1MB/s") {
		t.Errorf("set printed %q", got)
	}
	set(t, addr, "reset")
	outputs(t, job("-lL100"))
	fails(t, job("-L1MB"), `the key "k" counts lines`)
}

// withEachSharing runs test with the flags of a new share file, and with those of a new Redis key.
func withEachSharing(t *testing.T, test func(t *testing.T, with func(args ...string) *exec.Cmd)) {
	t.Parallel()
	for name, flags := range map[string]func(*testing.T) []string{
		"a file": func(t *testing.T) []string { return []string{"--share", filepath.Join(t.TempDir(), "uplink")} },
		"Redis":  func(t *testing.T) []string { return []string{"--redis", redistest.Start(t).Addr, "--key", "k"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags := flags(t)
			test(t, func(args ...string) *exec.Cmd { return command(t, append(args, flags...)...) })
		})
	}
}

// takes checks that a job needs at least so long to copy 300 kB, and returns what it said.
func takes(t *testing.T, least time.Duration, cmd *exec.Cmd) (said string) {
	t.Helper()
	cmd.Stdin = bytes.NewReader(make([]byte, 300_000))
	testkit.Within(t, fmt.Sprint(cmd.Args[1:]), testkit.Timed(func() { _, said = outputs(t, cmd) }), least, 30*time.Second)
	return said
}

func TestALimitOutlastsTheJobThatBroughtIt(t *testing.T) {
	withEachSharing(t, func(t *testing.T, with func(...string) *exec.Cmd) {
		outputs(t, with("-L500kB")) // it moves nothing, so it is never in use
		takes(t, 400*time.Millisecond, with())
		for _, lift := range [][]string{{"-L", "off"}, {"-L", "00:00,off"}, {"set", "reset"}} {
			outputs(t, with("-L1"))
			outputs(t, with(lift...))
			takes(t, 0, with())
		}
	})
}

func TestACapHoldsOnlyItsOwnJob(t *testing.T) {
	withEachSharing(t, func(t *testing.T, with func(...string) *exec.Cmd) {
		outputs(t, with("set", "100MB"))
		slow := with("--cap", "1kB")
		slow.Stdin = testkit.Zeros{}
		background(t, slow)
		takes(t, 500*time.Millisecond, with("--cap", "500kB"))
		if said := takes(t, 0, with("-L1kB")); strings.Count(said, "applies in place of this job's 1kB/s") != 1 {
			t.Errorf("under a higher stored rate, it said %q", said)
		}
	})
}

func TestACopyAndAnUploadHaveOneTotal(t *testing.T) {
	withEachSharing(t, func(t *testing.T, with func(...string) *exec.Cmd) {
		outputs(t, with("-L500kB"))
		takes(t, 400*time.Millisecond, with("proxy", "--stdio", "--to", serve(t, echoAtEnd)))
	})
}
