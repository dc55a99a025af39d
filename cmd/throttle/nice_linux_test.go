package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

// Until a connection is watched, the state says "off".
const steered = `up: 1MB/s .*; nice up: \d.*; nice down: \d`

func TestNiceWatchesEachKindOfConnection(t *testing.T) {
	testkit.NeedsTCPInfo(t)
	t.Parallel()
	data := testkit.Data(20_000)
	t.Run("a port", func(t *testing.T) {
		t.Parallel()
		cmd := command(t, "proxy", "--nice", "-L", "1MB", "--listen", "0", "--to", serve(t, echoAtEnd))
		stderr := background(t, cmd)
		addr := stderr.await(t, `listening on (\S+) `)
		testkit.OK(cmd.Process.Signal(syscall.SIGUSR1))
		stderr.await(t, `nice up: off; nice down: off`)
		roundTrip(t, addr, data)
		testkit.OK(cmd.Process.Signal(syscall.SIGUSR1))
		stderr.await(t, steered)
	})
	t.Run("a program", func(t *testing.T) {
		t.Parallel()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
		defer server.Close()
		p := startProgram(t, "--nice", "-L", "1MB")
		response := testkit.Must((&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(p.proxy)}}).Get(server.URL))
		if got := testkit.Must(io.ReadAll(response.Body)); !bytes.Equal(got, data) {
			t.Errorf("%d bytes came", len(got))
		}
		testkit.OK(response.Body.Close())
		testkit.OK(p.cmd.Process.Signal(syscall.SIGUSR1))
		p.stderr.await(t, steered)
	})
	t.Run("standard streams", func(t *testing.T) {
		t.Parallel()
		cmd := command(t, "proxy", "--nice", "--stdio", "--to", serve(t, echoAtEnd))
		cmd.Stdin = bytes.NewReader(data)
		took := testkit.Timed(func() {
			if stdout, stderr := outputs(t, cmd); stdout != string(data) || stderr != "" {
				t.Errorf("%d bytes came back, and %q", len(stdout), stderr)
			}
		})
		testkit.Within(t, "seconds, though there is no other limit", took.Seconds(), 0.1, 20)
	})
	fails(t, command(t, "proxy", "--nice", "--no-shaping", "--stdio", "--to", "1"), "do not go together")
}
