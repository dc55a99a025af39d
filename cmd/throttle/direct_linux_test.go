package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A received is one request as it was on the wire, apart from the order and letter case of its header's names.
type received struct {
	Line            string
	Header, Trailer textproto.MIMEHeader
	Body            string // its length and hash
}

// A witness is a server that records its requests. It is not an http.Server, which would tidy them first.
type witness struct {
	url      string
	mu       sync.Mutex
	requests []received
}

func startWitness(t *testing.T) *witness {
	w := &witness{}
	w.url = "http://" + serve(t, func(c *net.TCPConn) {
		in := textproto.NewReader(bufio.NewReader(c))
		for more := true; more; {
			more = w.answer(c, in)
		}
	})
	return w
}

// take returns the requests since its last call.
func (w *witness) take() (requests []received) {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests, w.requests = w.requests, nil
	return requests
}

func (w *witness) record(r received) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, r)
}

// answer serves one request, and reports whether there may be another.
func (w *witness) answer(c net.Conn, in *textproto.Reader) bool {
	line, err := in.ReadLine()
	if err != nil {
		return false
	}
	r := received{Line: line, Header: testkit.Must(in.ReadMIMEHeader())}
	target := strings.Fields(line)[1]
	if target == "/denied" {
		w.record(r)
		_, _ = io.WriteString(c, "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
		_, _ = io.Copy(io.Discard, c)
		return false
	}
	if r.Header.Get("Expect") != "" && target != "/ignores-expect" {
		_, _ = io.WriteString(c, "HTTP/1.1 100 Continue\r\nX-From: target\r\n\r\n")
	}
	length, _ := strconv.ParseInt(r.Header.Get("Content-Length"), 10, 64)
	body := testkit.Must(io.ReadAll(io.LimitReader(in.R, length)))
	if r.Header.Get("Transfer-Encoding") == "chunked" {
		body = testkit.Must(io.ReadAll(httputil.NewChunkedReader(in.R)))
		r.Trailer = testkit.Must(in.ReadMIMEHeader())
	}
	r.Body = fmt.Sprintf("%d %x", len(body), sha256.Sum256(body))
	w.record(r)
	response := cmp.Or(cannedResponses[target], sized("Set-Cookie: a=1\r\nSet-Cookie: b=2", "<html>"))
	if strings.HasPrefix(line, "HEAD") {
		response = strings.SplitAfter(response, "\r\n\r\n")[0]
	}
	_, err = io.WriteString(c, response)
	return err == nil
}

func sized(header, body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%s\r\n\r\n%s", len(body), header, body)
}

// gitLines encodes lines as git's protocol does. An empty one ends a section.
func gitLines(lines ...string) (encoded string) {
	for _, line := range lines {
		if line == "" {
			encoded += "0000"
		} else {
			encoded += fmt.Sprintf("%04x%s\n", len(line)+5, line)
		}
	}
	return encoded
}

var cannedResponses = map[string]string{
	"/hints": "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" + sized("Link: </b.css>", "<html>"),
	"/trailer": "HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n" +
		"6\r\n<html>\r\n0\r\nX-Sum: 1\r\n\r\n",
	"/empty": "HTTP/1.1 204 No Content\r\n\r\n",
	"/a%2Fb|c.git/info/refs?service=git-upload-pack": sized("Content-Type: application/x-git-upload-pack-advertisement",
		gitLines("version 2", "ls-refs", "")),
	"/a%2Fb|c.git/git-upload-pack": sized("Content-Type: application/x-git-upload-pack-result",
		gitLines(strings.Repeat("1", 40)+" refs/heads/main", "")),
}

// A peer makes its requests to a server, through proxy unless that is nil, and returns what it saw of the responses.
type peer func(t *testing.T, server string, proxy *url.URL) string

func runClient(t *testing.T, proxy *url.URL, name string, args ...string) string {
	if _, err := exec.LookPath(name); err != nil {
		t.Skip(err)
	}
	cmd := exec.CommandContext(testkit.For(t, time.Minute), name, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	if proxy != nil {
		cmd.Env = append(cmd.Env, "http_proxy="+proxy.String())
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", name, err, out)
	}
	return string(out)
}

func curlPeer(t *testing.T, server string, proxy *url.URL) string {
	var args []string
	for _, request := range []string{
		"/a%2Fb|c", "/%7e%41/../{x}^?q=a|b;c=%zz", "//a%2Fb", "/hints", "/trailer", "/empty", "/ -I",
		"/ -d a=1 -H X-Twice:1 -H X-Twice:2 -H User-Agent:", "/ -d a=1 -H Transfer-Encoding:chunked",
		"/ -d a=1 -H Expect:100-continue --expect100-timeout 50",
		"/denied -d a=1 -H Expect:100-continue --expect100-timeout 50",
		"/ignores-expect -d a=1 -H Expect:100-continue --expect100-timeout 0.05",
	} {
		args = append(args, strings.Fields("--next -sSig --path-as-is -w %{size_upload}\\n "+server+request)...)
	}
	return runClient(t, proxy, "curl", args[1:]...)
}

func gitPeer(t *testing.T, server string, proxy *url.URL) string {
	return runClient(t, proxy, "git", "-c", "protocol.version=2", "ls-remote", server+"/a%2Fb|c.git")
}

func pythonPeer(t *testing.T, server string, proxy *url.URL) string {
	return runClient(t, proxy, "python3", "-Sc", `
import sys, urllib.request
for path, body in ("/a%2Fb|c#part", None), ("/?a=|#part", None), ("/", b"a=1"), ("/trailer", iter([b"a", b"b"])):
    response = urllib.request.urlopen(sys.argv[1] + path, body)
    print(response.status, response.headers, response.read(), sep="\n")
`, server)
}

func goPeer(t *testing.T, server string, proxy *url.URL) string {
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), ExpectContinueTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	var saw strings.Builder
	ctx := httptrace.WithClientTrace(testkit.For(t, time.Minute), &httptrace.ClientTrace{
		Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
			_, err := fmt.Fprintln(&saw, code, h)
			return err
		},
	})
	for _, path := range []string{"/a%2Fb", "/hints", "/trailer", "/denied"} {
		body := struct{ io.Reader }{bytes.NewReader(testkit.Data(100_000))}
		r := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPut, server+path, body))
		r.Header.Set("Expect", "100-continue")
		r.Trailer = http.Header{"X-Sum": {"1"}}
		response := testkit.Must(transport.RoundTrip(r))
		got := testkit.Must(io.ReadAll(response.Body))
		testkit.OK(response.Header.Write(&saw))
		fmt.Fprintln(&saw, response.Status, string(got), response.Trailer)
	}
	return saw.String()
}

// The lines of a response that concern one connection, or name the proxy.
var hopLines = regexp.MustCompile(`(?m)^(Connection: close|Via: 1.1 throttle)\r?\n`)

func TestRealClientsGetTheSameThroughTheProxyAsDirectly(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]peer{"curl": curlPeer, "git": gitPeer, "Go": goPeer, "Python": pythonPeer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := startProgram(t).proxy // not before Parallel, whose wait may outlast the command's minute
			server := startWitness(t)
			directAnswers, direct := run(t, server.url, nil), server.take()
			proxiedAnswers, proxied := run(t, server.url, proxy), server.take()
			if len(direct) < 2 {
				t.Fatalf("the server saw only %v", direct)
			}
			for _, r := range direct {
				r.Header.Del("Connection")
				r.Header.Add("Via", "1.1 throttle")
				if r.Header.Get("Pragma") == "no-cache" && r.Header.Get("Cache-Control") == "" {
					r.Header.Set("Cache-Control", "no-cache") // net/http adds this synonym as it parses
				}
			}
			if diff := gocmp.Diff(direct, proxied); diff != "" {
				t.Errorf("requests (-direct +proxied):\n%s", diff)
			}
			lines := func(s string) []string { return slices.Sorted(strings.Lines(hopLines.ReplaceAllString(s, ""))) }
			if diff := gocmp.Diff(lines(directAnswers), lines(proxiedAnswers)); diff != "" {
				t.Errorf("responses (-direct +proxied):\n%s", diff)
			}
		})
	}
}

func TestEachFormOfRequestTargetIsForwardedOrRefused(t *testing.T) {
	t.Parallel()
	p, server := startProgram(t), startWitness(t)
	for _, c := range []struct{ sent, arrives, refusal string }{
		{sent: "GET URL", arrives: "GET /"},
		{sent: "GET URL?a/b", arrives: "GET /?a/b"},
		{sent: "GET URL/é", arrives: "GET /é"},
		{sent: "GET URL/?", arrives: "GET /?"},
		{sent: "GET URL//a%2Fb|c", arrives: "GET URL//a%2Fb|c"},
		{sent: "OPTIONS URL", arrives: "OPTIONS *"},
		{sent: "OPTIONS *", refusal: "needs an http://"},
		{sent: "GET /", refusal: "needs an http://"},
		{sent: "GET ftp://127.0.0.1/", refusal: "needs an http://"},
	} {
		expand := strings.NewReplacer("URL", server.url).Replace
		conn := p.request(t, expand(c.sent)+" HTTP/1.1\r\nHost: 127.0.0.1", "")
		response := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
		body, got := string(testkit.Must(io.ReadAll(response.Body))), server.take()
		switch {
		case c.refusal != "":
			if len(got) > 0 || response.StatusCode != http.StatusBadRequest || !strings.Contains(body, c.refusal) {
				t.Errorf("%s: %s, %q", c.sent, response.Status, body)
			}
		case len(got) != 1 || got[0].Line != expand(c.arrives)+" HTTP/1.1" || response.Header.Get("Via") == "":
			t.Errorf("%s: the server saw %v, and the client %v", c.sent, got, response.Header)
		}
	}
}

func TestATrailerThatWasNotDeclaredIsForwarded(t *testing.T) {
	t.Parallel()
	server := startWitness(t)
	c := startProgram(t).request(t, "PUT "+server.url+"/ HTTP/1.1\r\nHost: 127.0.0.1\r\nTransfer-Encoding: chunked",
		"1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n")
	testkit.Must(http.ReadResponse(bufio.NewReader(c), nil))
	if got := server.take(); len(got) != 1 || got[0].Trailer.Get("X-Sum") != "1" {
		t.Errorf("the server saw %v", got)
	}
}

func TestAnHTTPSURLWithoutATunnelIsForwardedToATrustedServer(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(echoBody))
	defer server.Close()
	roots := filepath.Join(t.TempDir(), "roots.pem")
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	testkit.OK(os.WriteFile(roots, pem.EncodeToMemory(certificate), 0o600))
	for _, c := range []struct{ roots, header, want string }{
		{roots, "Accept: */*", "200 OK data"},
		{roots, "Connection: Upgrade\r\nUpgrade: raw", "use CONNECT"},
		{os.DevNull, "Accept: */*", "unknown authority"},
	} {
		cmd := underProxy(t, `echo "$http_proxy"; cat`)
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+c.roots, "SSL_CERT_DIR="+t.TempDir())
		stdin, stdout := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
		background(t, cmd)
		t.Cleanup(func() { _ = stdin.Close() })
		line := testkit.Must(bufio.NewReader(stdout).ReadString('\n'))
		p := program{proxy: testkit.Must(url.Parse(strings.TrimSpace(line)))}
		conn := p.request(t, "PUT "+server.URL+"/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 4\r\n"+c.header, "data")
		response := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
		if got := response.Status + " " + string(testkit.Must(io.ReadAll(response.Body))); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestABodyIsDeliveredToATargetThatHasAnsweredAlready(t *testing.T) {
	t.Parallel()
	const sizedBody, chunkedBody = "Content-Length: 8", "Transfer-Encoding: chunked"
	for _, c := range []struct{ framing, first, rest, response string }{
		{sizedBody, "half", "full", "204 No Content\r\n\r\n"},
		{sizedBody, "half", "full", "200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"},
		{sizedBody, "half", "full", "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
		{chunkedBody, "4\r\nhalf\r\n", "4\r\nfull\r\n0\r\n\r\n", "202 Accepted\r\nContent-Length: 0\r\n\r\n"},
	} {
		got := make(chan string, 1)
		target := serve(t, func(conn *net.TCPConn) {
			r := testkit.Must(http.ReadRequest(bufio.NewReader(conn)))
			testkit.Must(io.WriteString(conn, "HTTP/1.1 "+c.response))
			body, err := io.ReadAll(r.Body)
			got <- fmt.Sprintf("%s %v", body, err)
		})
		conn := startProgram(t, "-L1kB").request(t, "PUT http://"+target+"/ HTTP/1.1\r\nHost: a\r\n"+c.framing, c.first)
		testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
		time.Sleep(100 * time.Millisecond) // for longer than a transport waits
		_, _ = io.WriteString(conn, c.rest)
		if body := <-got; body != "halffull <nil>" {
			t.Errorf("%s, answered with %q: the target got %s", c.framing, c.response, body)
		}
	}
}

func TestAResponseBeforeTheEndOfTheBodyIsTheLastOfItsConnection(t *testing.T) {
	t.Parallel()
	p, server, dead := startProgram(t), startWitness(t), testkit.Listen(t)
	testkit.OK(dead.Close())
	for _, c := range []struct {
		url, body string
		last      bool
	}{{server.url, "full", false}, {server.url + "/denied", "ha", true}, {"http://" + dead.Addr().String(), "ha", true}} {
		conn := p.request(t, "PUT "+c.url+" HTTP/1.1\r\nHost: a\r\nContent-Length: 4", c.body)
		if response := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil)); response.Close != c.last {
			t.Errorf("%s: %s, with Close %v", c.url, response.Status, response.Close)
		}
	}
}

func TestAnExchangeEndsWithAnEarlyResponseIfTheBodyMayNeverCome(t *testing.T) {
	t.Parallel()
	const unsized = "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
	p := startProgram(t)
	for header, response := range map[string]string{
		"Transfer-Encoding: chunked":                unsized,
		"Content-Length: 8\r\nExpect: 100-continue": unsized,
		"Content-Length: 8":                         "413 Too Large\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		target := serve(t, func(conn *net.TCPConn) {
			testkit.Must(http.ReadRequest(bufio.NewReader(conn)))
			testkit.Must(io.WriteString(conn, "HTTP/1.1 "+response))
			_, _ = io.Copy(io.Discard, conn)
		})
		conn := p.request(t, "PUT http://"+target+"/ HTTP/1.1\r\nHost: a\r\n"+header, "")
		if _, err := io.ReadAll(testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil)).Body); err != nil {
			t.Errorf("%q: %v", header, err)
		}
	}
}
