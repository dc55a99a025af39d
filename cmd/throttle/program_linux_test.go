package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestAFailureOfTheTargetReachesAProgram(t *testing.T) {
	t.Parallel()
	p := startProgram(t)
	cut := serve(t, func(c *net.TCPConn) {
		testkit.Must(http.ReadRequest(bufio.NewReader(c)))
		_, _ = io.WriteString(c, "HTTP/1.0 200 OK\r\n\r\nhalf")
		testkit.OK(c.SetLinger(0))
	})
	if got, err := io.ReadAll(p.request(t, "GET http://"+cut+"/ HTTP/1.0", "")); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a cut body on HTTP/1.0 gave %q, %v", got, err)
	}
	ln := testkit.Listen(t)
	testkit.OK(ln.Close())
	if got, _ := io.ReadAll(p.request(t, "CONNECT "+ln.Addr().String()+" HTTP/1.0", "")); !bytes.Contains(got, []byte("refused")) {
		t.Errorf("a refused tunnel gave %q", got)
	}
}

func TestAProgramKeepsItsArgumentsStatusAndSignals(t *testing.T) {
	t.Parallel()
	cmd := underProxy(t, `[ "$http_proxy $http_proxy $http_proxy" = "$HTTP_PROXY $https_proxy $HTTPS_PROXY" ] && printf '%s|' "$0" "$1" "$no_proxy$NO_PROXY"`)
	cmd.Args, cmd.Env = append(cmd.Args, "$(id); *", "-L"), append(cmd.Env, "no_proxy=*", "NO_PROXY=*", "https_proxy=")
	if stdout, _ := outputs(t, cmd); stdout != "$(id); *|-L||" {
		t.Errorf("got %q", stdout)
	}

	cmd = underProxy(t, `trap 'exit 7' TERM; echo ready >&2; while :; do sleep .05; done`)
	background(t, cmd).await(t, "ready")
	testkit.OK(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	testkit.Near(t, "exit status", cmd.ProcessState.ExitCode(), 7, 0)

	cmd = underProxy(t, `kill -TERM $$`)
	testkit.OK(cmd.Start())
	endsBy(t, cmd, syscall.SIGTERM)

	cmd = underProxy(t, "")
	cmd.Args = append(cmd.Args[:len(cmd.Args)-3], "./missing")
	fails(t, cmd, "missing")
	testkit.Near(t, "exit status", cmd.ProcessState.ExitCode(), 127, 0)
}

func TestAProxyInTheEnvironmentIsNotBypassed(t *testing.T) {
	for _, name := range []string{"http_proxy", "HTTPS_PROXY", "all_proxy"} {
		cmd := underProxy(t, "echo it ran >&2")
		cmd.Env = append(cmd.Env, name+"=http://user:sesame@127.0.0.1:1")
		if said := fails(t, cmd, name+" already names a proxy"); strings.Contains(said, "sesame") {
			t.Errorf("%q shows the password", said)
		}
	}
	fails(t, underProxy(t, "", "--listen=0"), "leave out --listen")
}

func TestCurlRunsUnderTheLimit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip(err)
	}
	data := testkit.Data(300_000)
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) })
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	took := testkit.Timed(func() {
		if stdout, stderr := outputs(t, underProxy(t, "curl -sSk "+plain.URL+" "+secure.URL, "-L1MB")); stdout != string(data)+string(data) || stderr != "" {
			t.Errorf("%d bytes, and %q", len(stdout), stderr)
		}
	})
	testkit.Within(t, "time", took, 500*time.Millisecond, time.Minute)
}

const switched = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n"

// upgrade returns a connection to target that has left HTTP, and the reader of what follows the response.
func (p program) upgrade(t *testing.T, target string) (*net.TCPConn, io.Reader) {
	c := p.request(t, "GET http://"+target+"/ HTTP/1.1\r\nHost: "+target+"\r\nConnection: Upgrade\r\nUpgrade: raw", "")
	in := bufio.NewReader(c)
	testkit.Must(http.ReadResponse(in, nil))
	return c, in
}

func TestACutStreamOfAnUpgradedConnectionEndsInAReset(t *testing.T) {
	t.Parallel()
	for name, resets := range map[string]bool{"the target resets": true, "the target closes": false} {
		target := serve(t, func(c *net.TCPConn) {
			testkit.Must(http.ReadRequest(bufio.NewReader(c)))
			testkit.Must(io.WriteString(c, switched))
			testkit.Must(c.Read(make([]byte, 1)))
			testkit.Must(io.WriteString(c, "data"))
			if resets {
				testkit.OK(c.SetLinger(0))
			}
		})
		c, in := startProgram(t).upgrade(t, target)
		testkit.Must(c.Write([]byte("x")))
		if got, err := io.ReadAll(in); errors.Is(err, syscall.ECONNRESET) != resets || !resets && string(got) != "data" {
			t.Errorf("%s: the program got %q, %v", name, got, err)
		}
	}
}

func TestAnUpgradedConnectionPassesOnAHalfClose(t *testing.T) {
	t.Parallel()
	target := serve(t, func(c *net.TCPConn) {
		testkit.Must(http.ReadRequest(bufio.NewReader(c)))
		testkit.Must(io.WriteString(c, switched))
		echoAtEnd(c)
	})
	c, in := startProgram(t).upgrade(t, target)
	testkit.Must(c.Write([]byte("data")))
	testkit.OK(c.CloseWrite())
	if got, err := io.ReadAll(in); string(got) != "data" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnUpgradeThatIsDeclinedKeepsItsSlot(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(echoBody))
	defer server.Close()
	p, get := startProgram(t, "--max-conns=1"), "GET "+server.URL+"/ HTTP/1.1\r\nHost: "+server.Listener.Addr().String()
	first := p.request(t, get+"\r\nConnection: Upgrade\r\nUpgrade: h2c", "")
	testkit.Must(http.ReadResponse(bufio.NewReader(first), nil))
	second := p.request(t, get, "")
	testkit.OK(second.SetReadDeadline(time.Now().Add(200 * time.Millisecond)))
	if _, err := second.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the second client got %v", err)
	}
	testkit.OK(errors.Join(first.Close(), second.SetReadDeadline(time.Now().Add(20*time.Second))))
	testkit.Must(second.Read(make([]byte, 1)))
}

func TestTheTargetOfAnUpgradedConnectionSeesACut(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(program, *net.TCPConn) error{
		"the program resets":  func(_ program, c *net.TCPConn) error { return errors.Join(c.SetLinger(0), c.Close()) },
		"the proxy is killed": func(p program, _ *net.TCPConn) error { return p.cmd.Process.Kill() },
	} {
		begun, got := make(chan struct{}), make(chan error, 1)
		target := serve(t, func(c *net.TCPConn) {
			testkit.Must(http.ReadRequest(bufio.NewReader(c)))
			testkit.Must(io.WriteString(c, switched))
			testkit.Must(c.Read(make([]byte, 1)))
			close(begun)
			_, err := io.ReadAll(c)
			got <- err
		})
		p := startProgram(t)
		c, _ := p.upgrade(t, target)
		testkit.Must(c.Write([]byte("x")))
		<-begun
		testkit.OK(cut(p, c))
		if err := <-got; !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s: the target got %v", name, err)
		}
	}
}

func TestAnUpgradeKeepsTheBytesThatCameWithItsHeaders(t *testing.T) {
	t.Parallel()
	target := serve(t, func(c *net.TCPConn) {
		testkit.Must(http.ReadRequest(bufio.NewReader(c)))
		testkit.Must(io.WriteString(c, switched+"greeting "))
		echoAtEnd(c)
	})
	p := startProgram(t, "--max-conns=1", "--verbose")
	for range 2 {
		c := p.request(t, "GET http://"+target+"/ HTTP/1.1\r\nHost: "+target+"\r\nConnection: Upgrade\r\nUpgrade: raw", "early")
		in := bufio.NewReader(c)
		response := testkit.Must(http.ReadResponse(in, nil))
		testkit.OK(c.CloseWrite())
		if got, err := io.ReadAll(in); response.Header.Get("Upgrade") != "raw" || string(got) != "greeting early" || err != nil {
			t.Errorf("got %v, and then %q, %v", response.Header, got, err)
		}
	}
	if said := p.end(t); strings.Count(said, "connection closed") != 2 {
		t.Errorf("it said %q", said)
	}
}

// Relaying such a connection would hand the program's next request, with the password, to that target.
func TestAnUpgradeThatNobodyAskedForIsRefused(t *testing.T) {
	t.Parallel()
	target := serve(t, func(c *net.TCPConn) {
		testkit.Must(http.ReadRequest(bufio.NewReader(c)))
		testkit.Must(io.WriteString(c, switched))
	})
	c := startProgram(t).request(t, "GET http://"+target+"/ HTTP/1.1\r\nHost: "+target, "")
	testkit.Near(t, "status", testkit.Must(http.ReadResponse(bufio.NewReader(c), nil)).StatusCode, http.StatusBadGateway, 0)
}
