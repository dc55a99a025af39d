package main

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/internal/test/testkit"
)

// withQuota returns the path of a new quota file, and the flags for 100 kB a month in it.
func withQuota(t *testing.T, more ...string) (path string, flags []string) {
	path = filepath.Join(t.TempDir(), "isp")
	return path, append([]string{"--quota", "100kB/month", "--quota-file", path}, more...)
}

func wantUsage(t *testing.T, path, pattern string) {
	t.Helper()
	if stdout, _ := outputs(t, command(t, "set", "--quota-file", path)); !regexp.MustCompile(pattern).MatchString(stdout) {
		t.Errorf("throttle set prints %q, want %s", stdout, pattern)
	}
}

func TestAQuotaLastsAcrossCopiesAndThenFails(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t, "--after-quota", "fail", testkit.File(t, testkit.Data(46_000)))
	if _, stderr := outputs(t, command(t, flags...)); stderr != "" {
		t.Errorf("the first copy says %q", stderr)
	}
	wantUsage(t, path, `^46.0kB of 100kB used, 54.0kB left, resets at \d{4}-\d\d-01 00:00 `)
	if _, stderr := outputs(t, command(t, flags...)); strings.Count(stderr, "90% of the quota is used") != 1 {
		t.Errorf("the second copy says %q", stderr)
	}
	var stdout, stderr bytes.Buffer
	third := command(t, flags...)
	third.Stdout, third.Stderr = &stdout, &stderr
	if err := third.Run(); err == nil || stdout.Len() != 8000 || strings.Count(stderr.String(), "spent") != 1 {
		t.Errorf("the third copy wrote %d bytes, with %v and %q", stdout.Len(), err, &stderr)
	}
	wantUsage(t, path, `^100kB of 100kB used, 0B left`)
}

func TestACopyGoesOnAtTheRateAfterTheQuota(t *testing.T) {
	t.Parallel()
	data := testkit.Data(130_000)
	_, flags := withQuota(t, "--after-quota", "100kB", testkit.File(t, data))
	took := testkit.Timed(func() {
		stdout, stderr := outputs(t, command(t, flags...))
		if stdout != string(data) || strings.Count(stderr, "is spent; going on at 100kB/s until it resets at") != 1 {
			t.Errorf("it wrote %d bytes, and %q", len(stdout), stderr)
		}
	})
	testkit.Within(t, "time", took, 250*time.Millisecond, 20*time.Second)
}

func TestAProxyCountsBothDirectionsAndResetsWhatItRefuses(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t, "--after-quota", "fail")
	addr, stderr := startProxy(t, serve(t, echoAtEnd), flags...)
	roundTrip(t, addr, testkit.Data(40_000))
	setUntil(t, `^80.\dkB of`, "--quota-file", path)

	testkit.NeedsResets(t)
	c := connect(t, addr)
	testkit.Must(c.Write(make([]byte, 15_000)))
	testkit.OK(c.CloseWrite())
	if n, err := io.Copy(io.Discard, c); !errno.IsReset(err) {
		t.Errorf("the client got %d bytes and %v, want a reset", n, err)
	}
	stderr.await(t, "is spent; refusing all traffic until it resets at")
}

// curl, for one, ends with 0 after a 502.
func TestAProgramFailsIfItsQuotaRefusedATransfer(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	_, flags := withQuota(t, "--after-quota", "fail")
	p := startProgram(t, flags...)
	if resp, err := client(t, server, p.proxy).Post(server.URL, "", bytes.NewReader(make([]byte, 110_000))); err == nil {
		testkit.Near(t, "status", resp.StatusCode, http.StatusBadGateway, 0)
		_ = resp.Body.Close()
	}
	testkit.OK(p.stdin.Close())
	if err := p.cmd.Wait(); err == nil || !strings.Contains(p.stderr.String(), "the limit refused a transfer: quota: ") {
		t.Errorf("it ends with %v and %q", err, p.stderr)
	}
}

func TestAJobFollowsThePlanOfItsFileAndNoOther(t *testing.T) {
	t.Parallel()
	path, input := filepath.Join(t.TempDir(), "my isp"), testkit.File(t, testkit.Data(100))
	outputs(t, command(t, "--quota", "20GB/28days", "--quota-file", path, input))
	outputs(t, command(t, "--quota", "20 GB per 28 days", "--quota-file", path, input))
	outputs(t, command(t, "--quota-file", path, input))
	refusal := fails(t, command(t, "--quota", "1GB/month", "--quota-file", path, input), "is 20GB/28days from 20")
	if want := "throttle set --quota-file '" + path + "' --quota 1GB/month"; !strings.Contains(refusal, want) {
		t.Errorf("it says %q, want %q", refusal, want)
	}
	wantUsage(t, path, `^300B of 20.0GB used.*; the plan is 20GB/28days from \d{4}-`)
}

func TestACorrectionReachesACopyThatWaits(t *testing.T) {
	t.Parallel()
	for want, change := range map[string][]string{`^30.0kB of 100kB`: {"--used", "0"}, `^130kB of 1.00TB`: {"--quota", "1TB/month"}} {
		path, flags := withQuota(t, testkit.File(t, testkit.Data(130_000)))
		cmd := command(t, flags...)
		stderr := background(t, cmd)
		stderr.await(t, "is spent; waiting")
		_, said := outputs(t, command(t, append([]string{"set", "--quota-file", path}, change...)...))
		if strings.Contains(said, "the count was 100kB") != (change[0] == "--used") {
			t.Errorf("%v says %q", change, said)
		}
		testkit.OK(cmd.Wait())
		stderr.await(t, "the quota was changed")
		wantUsage(t, path, want)
	}
}

func TestSeveralQuotasAllHold(t *testing.T) {
	t.Parallel()
	for _, plans := range [][]string{{"10kB/month", "20kB/month"}, {"20kB/month", "10kB/month"}} {
		a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
		out, err := command(t, "--quota", plans[0], "--quota-file", a, "--quota", plans[1], "--quota-file", b,
			"--after-quota", "fail", testkit.File(t, testkit.Data(50_000))).Output()
		if err == nil || len(out) != 10_000 {
			t.Errorf("under %v it wrote %d bytes, with %v", plans, len(out), err)
		}
		wantUsage(t, a, `^10.0kB of`)
		wantUsage(t, b, `^10.0kB of`)
	}
}

func TestAQuotaCountsOneDirection(t *testing.T) {
	t.Parallel()
	target := serve(t, func(c *net.TCPConn) {
		_, _ = io.Copy(io.Discard, c)
		_, _ = c.Write(make([]byte, 500))
	})
	up, flags := withQuota(t, "--quota-counts", "up")
	down, more := withQuota(t, "--quota-counts", "down")
	cmd := command(t, slices.Concat([]string{"proxy", "--stdio", "--to", target}, flags, more)...)
	cmd.Stdin = strings.NewReader("seven b")
	outputs(t, cmd)
	wantUsage(t, up, `^7B of`)
	wantUsage(t, down, `^500B of`)
}

func TestAFileOfVersion1NeedsItsPlanOnce(t *testing.T) {
	t.Parallel()
	path, input := testkit.File(t, testkit.Must(os.ReadFile("../../quota/testdata/quota_v1"))), testkit.File(t, testkit.Data(100))
	wantUsage(t, path, `^0B of 500GB used`)
	fails(t, command(t, "--quota-file", path, input), "give --quota once")
	outputs(t, command(t, "--quota-file", path, "--quota", "500GB/month", input))
	outputs(t, command(t, "--quota-file", path, input))
	wantUsage(t, path, `^200B of 500GB used`)
}

func TestAStdioRelayFailsWithItsQuota(t *testing.T) {
	t.Parallel()
	_, flags := withQuota(t, "--after-quota", "fail", "--stdio", "--to", serve(t, func(c *net.TCPConn) { flood(c) }))
	if out, err := command(t, append([]string{"proxy"}, flags...)...).Output(); err == nil || len(out) != 100_000 {
		t.Errorf("it wrote %d bytes, with %v", len(out), err)
	}
}

func TestMistakesWithAQuota(t *testing.T) {
	t.Parallel()
	path, flags := withQuota(t)
	with := func(more ...string) []string { return append(flags[:len(flags):len(flags)], more...) }
	for cause, args := range map[string][]string{
		"needs --quota-file":           {"--quota", "1GB/day"},
		"a size and a period":          {"--quota", "1GB", "--quota-file", path},
		"decimal mark or a separator":  {"--quota", "500.000/day", "--quota-file", path},
		"takes wait, fail or a rate":   with("--after-quota", "stop"),
		"may mean to stop":             with("--after-quota", "0"),
		"-l counts lines":              with("-l"),
		"is not a throttle quota file": {"--quota", "1GB/day", "--quota-file", testkit.File(t, nil)},
		"but a throttle quota file":    {"--share", path + "2", "--quota", "1GB/day", "--quota-file", path + "2"},
		"make its directory first":     {"--quota", "1GB/day", "--quota-file", filepath.Join(path, "isp")},
		"check its spelling":           {"set", "--quota-file", path},
		"give --quota PLAN to make it": {"--quota-file", path},
		"a file has one plan":          with("--quota", "1GB/day"),
		"count each byte twice":        {"--quota", "1GB/day", "--quota-file", path + "3", "--quota", "1GB/day", "--quota-file", path + "3"},
		"up, down or both":             append([]string{"proxy", "--stdio", "--to", "127.0.0.1:1"}, with("--quota-counts", "out")...),
		"need the --quota-file":        {"set", "--used", "0"},
		"it is negative":               {"set", "--quota-file", path, "--used", "-1GB"},
		"to change a quota, give":      {"set", "--quota-file", path, "reset"},
	} {
		fails(t, command(t, args...), cause)
	}
}

func TestAStdioRelayThatLosesItsReaderWastesNoQuota(t *testing.T) {
	t.Parallel()
	target := serve(t, func(c *net.TCPConn) {
		_, _ = io.Copy(c, c)
	})
	path, flags := withQuota(t, "--stdio", "--to", target)
	cmd := command(t, append([]string{"proxy"}, flags...)...)
	r, w := newPipe(t)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("seven b"), w, &stderr
	testkit.OK(r.Close())
	if err := cmd.Run(); err == nil || stderr.Len() > 0 {
		t.Errorf("it ends with %v and %q, want a silent failure", err, &stderr)
	}
	wantUsage(t, path, `^7B of`)
}
