package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// underProxy returns the command that runs a shell script under the proxy, in an environment that names no other.
func underProxy(t *testing.T, script string, flags ...string) *exec.Cmd {
	shell := []string{"--", "sh", "-c", script}
	if runtime.GOOS == "windows" {
		shell = []string{"--", os.Getenv("ComSpec"), "/c", script}
	}
	if testkit.Qemu.InUse() { // it does not pass on sock_diag, so the command would refuse to start
		shell = slices.Insert(shell, 0, "--allow-direct")
	}
	cmd := command(t, slices.Concat([]string{"proxy"}, flags, shell)...)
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
	script := `echo "$http_proxy"; cat`
	if runtime.GOOS == "windows" {
		script = `echo %http_proxy%& set /p line=& exit 0`
	}
	cmd := underProxy(t, script, flags...)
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

// withPassword completes the head of a request.
func (p program) withPassword(head string) string {
	return head + "\r\nProxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(p.proxy.User.String())) + "\r\n\r\n"
}

// request sends the text of a request to the proxy, with the password.
func (p program) request(t *testing.T, head, after string) *net.TCPConn {
	c := connect(t, p.proxy.Host)
	testkit.Must(io.WriteString(c, p.withPassword(head)+after))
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
		r.Header.Del("Connection")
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

func TestAProgramInTheWrongPlaceGetsAHint(t *testing.T) {
	t.Parallel()
	shell := "sh"
	if runtime.GOOS == "windows" {
		shell = "cmd"
	}
	for hint, args := range map[string][]string{
		`if "curl" is a program, put -- before it`: {"proxy", "--nice", "curl", "-s", "URL"},
		"write throttle proxy -- " + shell:         {"-L", "1M", "--", shell},
	} {
		fails(t, command(t, args...), hint)
	}
	quoted := underProxy(t, "")
	quoted.Args = append(quoted.Args[:slices.Index(quoted.Args, "--")+1], "tar c data | curl URL")
	if out, err := quoted.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("write sh -c before it")) {
		t.Errorf("it ends with %v and %q", err, out)
	}
}
