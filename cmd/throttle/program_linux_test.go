package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// underProxy returns the command that runs a shell script under the proxy, in an environment that names no other.
func underProxy(t *testing.T, script string, flags ...string) *exec.Cmd {
	cmd := command(t, slices.Concat([]string{"proxy"}, flags, []string{"--", "sh", "-c", script})...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// A program is one that only tells its proxy, so that the test can use that in its place.
type program struct {
	cmd    *exec.Cmd
	proxy  *url.URL
	stderr *transcript
	stdin  io.Closer
}

func startProgram(t *testing.T, flags ...string) program {
	cmd := underProxy(t, `echo "$http_proxy"; cat`, flags...)
	stdin, stdout := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
	stderr := background(t, cmd)
	t.Cleanup(func() { _ = stdin.Close() })
	line := testkit.Must(bufio.NewReader(stdout).ReadString('\n'))
	return program{cmd, testkit.Must(url.Parse(strings.TrimSpace(line))), stderr, stdin}
}

// end ends the program, and returns what the command has said.
func (p program) end(t *testing.T) string {
	testkit.OK(errors.Join(p.stdin.Close(), p.cmd.Wait()))
	if password, _ := p.proxy.User.Password(); strings.Contains(p.stderr.String(), password) {
		t.Errorf("%q shows the password", p.stderr)
	}
	return p.stderr.String()
}

// client returns a client of server that goes through proxy, unless that is nil.
func client(t *testing.T, server *httptest.Server, proxy *url.URL) *http.Client {
	transport := server.Client().Transport.(*http.Transport).Clone()
	transport.Proxy = http.ProxyURL(proxy)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// request sends the text of a request to the proxy, with the password.
func (p program) request(t *testing.T, line, after string) *net.TCPConn {
	r := http.Request{Header: http.Header{}}
	password, _ := p.proxy.User.Password()
	r.SetBasicAuth("throttle", password)
	c := connect(t, p.proxy.Host)
	testkit.Must(fmt.Fprintf(c, "%s\r\nProxy-Authorization: %s\r\n\r\n%s", line, r.Header.Get("Authorization"), after))
	return c
}

func echoBody(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func TestAProgramHasOneLimitForAllHosts(t *testing.T) {
	t.Parallel()
	p, data := startProgram(t, "-L1MB", "--verbose"), testkit.Data(200_000)
	took := testkit.Timed(func() {
		for _, server := range []*httptest.Server{httptest.NewServer(http.HandlerFunc(echoBody)), httptest.NewTLSServer(http.HandlerFunc(echoBody))} {
			defer server.Close()
			c := client(t, server, p.proxy)
			response := testkit.Must(c.Post(server.URL, "", bytes.NewReader(data)))
			if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%s: %v, with %d bytes", server.URL, err, len(got))
			}
			c.CloseIdleConnections()
		}
	})
	testkit.Within(t, "time", took, 550*time.Millisecond, time.Minute)
	if said := p.end(t); strings.Count(said, `msg="connection closed"`) != 2 || strings.Contains(said, "throttle:") {
		t.Errorf("it said %q", said)
	}
}

func TestAPlainRequestArrivesAsItWasSent(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		r.Header.Del("Via")
		_, _ = fmt.Fprintln(w, r.Host, r.RequestURI, r.Header)
	}))
	defer server.Close()
	var seen []string
	for _, proxy := range []*url.URL{nil, startProgram(t).proxy} {
		r := testkit.Must(http.NewRequest(http.MethodGet, server.URL+"//a%2Fb/../c?x=1;y=%zz", nil))
		r.Header.Set("X-Forwarded-For", "192.0.2.1")
		response := testkit.Must(client(t, server, proxy).Do(r))
		seen = append(seen, fmt.Sprintf("%q %s", response.Header["Content-Type"], testkit.Must(io.ReadAll(response.Body))))
	}
	if seen[0] != seen[1] {
		t.Errorf("directly: %sthrough the proxy: %s", seen[0], seen[1])
	}
}

func TestTheProxyOfAProgramDemandsItsPassword(t *testing.T) {
	t.Parallel()
	p := startProgram(t)
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		server := start(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request got through") }))
		defer server.Close()
		for _, user := range []*url.Userinfo{nil, url.UserPassword("throttle", ""), url.UserPassword("throttle", "guess")} {
			response, err := client(t, server, &url.URL{Scheme: "http", User: user, Host: p.proxy.Host}).Get(server.URL)
			if err == nil && response.StatusCode != http.StatusProxyAuthRequired {
				t.Errorf("%s as %q: %s", server.URL, user, response.Status)
			}
		}
	}
	if said := p.end(t); p.proxy.Hostname() != "127.0.0.1" || !strings.Contains(said, "did not use the proxy") {
		t.Errorf("it listens on %s, and said %q", p.proxy.Host, said)
	}
}

func TestATunnelKeepsBytesThatCameWithItsRequest(t *testing.T) {
	t.Parallel()
	p := startProgram(t, "--max-conns=1")
	for range 2 {
		c := p.request(t, "CONNECT "+serve(t, echoAtEnd)+" HTTP/1.0", "early")
		testkit.OK(c.CloseWrite())
		if got, err := io.ReadAll(c); string(got) != "HTTP/1.1 200 OK\r\n\r\nearly" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAnUploadIsDeliveredAfterTheProgramHasEnded(t *testing.T) {
	t.Parallel()
	p, got := startProgram(t, "-L20kB"), make(chan int, 1)
	c := p.request(t, "CONNECT "+serve(t, func(c *net.TCPConn) {
		data, _ := io.ReadAll(c)
		got <- len(data)
	})+" HTTP/1.0", "")
	testkit.Must(io.ReadFull(c, make([]byte, len("HTTP/1.1 200 OK\r\n\r\n"))))
	testkit.Must(c.Write(testkit.Data(10_000)))
	testkit.OK(c.Close())
	p.end(t)
	testkit.Near(t, "bytes at the server", <-got, 10_000, 0)
}

func TestAFailureOfTheTargetReachesAProgram(t *testing.T) {
	t.Parallel()
	p := startProgram(t)
	cut := serve(t, func(c *net.TCPConn) {
		testkit.Must(http.ReadRequest(bufio.NewReader(c)))
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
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
	cmd.Args = []string{binary, "proxy", "--", "./missing"}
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

func TestAPlainUploadIsDeliveredAfterTheProgramHasEnded(t *testing.T) {
	t.Parallel()
	data := string(testkit.Data(10_000))
	for header, body := range map[string]string{
		"Content-Length: 10000":      data,
		"Transfer-Encoding: chunked": fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(data), data),
	} {
		p, begun, got := startProgram(t, "-L50kB"), make(chan struct{}), make(chan error, 1)
		target := serve(t, func(c *net.TCPConn) {
			r := testkit.Must(http.ReadRequest(bufio.NewReader(c)))
			close(begun)
			_, err := io.ReadAll(r.Body)
			got <- err
			_, _ = io.Copy(io.Discard, c) // it never answers
		})
		c := p.request(t, "PUT http://"+target+"/ HTTP/1.1\r\nHost: "+target+"\r\n"+header, body)
		<-begun
		testkit.OK(c.Close())
		if said, err := p.end(t), <-got; said != "" || err != nil {
			t.Errorf("%s: the target got %v, and the command said %q", header, err, said)
		}
	}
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
