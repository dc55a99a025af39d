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
	"net/textproto"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A received is one request as it was on the wire.
type received struct {
	Head string
	Body string // the length and hash of all that followed the head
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
		in := bufio.NewReader(c)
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
func (w *witness) answer(c net.Conn, in *bufio.Reader) bool {
	var r received
	for !strings.HasSuffix(r.Head, "\r\n\r\n") {
		line, err := in.ReadString('\n')
		if r.Head += line; err != nil {
			return false
		}
	}
	line, fields, _ := strings.Cut(r.Head, "\r\n")
	header := testkit.Must(textproto.NewReader(bufio.NewReader(strings.NewReader(fields))).ReadMIMEHeader())
	target := strings.Fields(line)[1]
	if target == "/denied" {
		w.record(r)
		_, _ = io.WriteString(c, "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
		_, _ = io.Copy(io.Discard, c)
		return false
	}
	if header.Get("Expect") != "" && target != "/ignores-expect" {
		_, _ = io.WriteString(c, "HTTP/1.1 100 Continue\r\nX-From: target\r\n\r\n")
	}
	length, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	body := testkit.Must(io.ReadAll(io.LimitReader(in, length)))
	for header.Get("Transfer-Encoding") == "chunked" && !bytes.HasSuffix(body, []byte("\r\n\r\n")) {
		body = append(body, testkit.Must(in.ReadBytes('\n'))...)
	}
	r.Body = fmt.Sprintf("%d %x", len(body), sha256.Sum256(body))
	w.record(r)
	response := cmp.Or(cannedResponses[target], sized("Set-Cookie: a=1\r\nSet-Cookie: b=2", "<html>"))
	if strings.HasPrefix(line, "HEAD") {
		response = strings.SplitAfter(response, "\r\n\r\n")[0]
	}
	_, err := io.WriteString(c, response)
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
	"/empty":  "HTTP/1.1 204 No Content\r\n\r\n",
	"/odd":    "HTTP/1.1 200 Fine By Me\r\nzeta:1\r\ncontent-length: 2\r\nALPHA:  2 \r\nzeta: 3\r\n\r\nok",
	"/cached": "HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\nContent-Type: text/plain\r\n\r\n",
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
		"/odd -H zeta:1 -H ALPHA:2 -H Pragma:no-cache -H Host:other", "/cached", "/100%", "//a|b", "/ --http2", "/odd --http1.0",
		"/ -d a=1 -H X-Twice:1 -H X-Twice:2 -H User-Agent:", "/ -d a=1 -H Transfer-Encoding:chunked",
		"/ -d a=1 -H Expect:100-continue --expect100-timeout 50",
		"/denied -d a=1 -H Expect:100-continue --expect100-timeout 50",
		"/ignores-expect -d a=1 -H Expect:100-continue --expect100-timeout 0.05",
	} {
		args = append(args, strings.Fields("--next -sSig --path-as-is -w %{size_upload}\\n "+server+request)...)
	}
	return runClient(t, proxy, "curl", args[1:]...)
}

func wgetPeer(t *testing.T, server string, proxy *url.URL) string {
	return runClient(t, proxy, "wget", "-qO-", "--save-headers", "--post-data=a=1", server+"/odd", server+"/a%2Fb", server+"/trailer")
}

// apt sends its requests without waiting for the responses.
func aptPeer(t *testing.T, server string, proxy *url.URL) (saw string) {
	args, dir := []string{"-qq", "-oAPT::Sandbox::User=", "download-file"}, t.TempDir()
	names := []string{"a", "odd", "b", "c"}
	for _, name := range names {
		args = append(args, server+"/"+name, filepath.Join(dir, name), "")
	}
	// The machine's own settings may name a proxy.
	settings := testkit.File(t, []byte(`Dir::Etc::Parts "`+t.TempDir()+`"; Dir::Etc::Main "/dev/null";`))
	if _, err := os.Stat("/usr/lib/apt/apt-helper"); err != nil {
		t.Skip(err)
	}
	runClient(t, proxy, "env", append([]string{"APT_CONFIG=" + settings, "/usr/lib/apt/apt-helper"}, args...)...)
	for _, name := range names {
		saw += string(testkit.Must(os.ReadFile(filepath.Join(dir, name)))) + "\n"
	}
	return saw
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

// connectionLines matches the one field that the proxy changes.
var connectionLines = regexp.MustCompile(`(?mi)^Connection: (close|keep-alive)\r?\n`)

func TestRealClientsGetTheSameThroughTheProxyAsDirectly(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]peer{
		"curl": curlPeer, "wget": wgetPeer, "git": gitPeer, "apt": aptPeer, "Python": pythonPeer, "Go": goPeer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := startProgram(t).proxy // not before Parallel, whose wait may outlast the command's minute
			server := startWitness(t)
			directAnswers, direct := run(t, server.url, nil), server.take()
			proxiedAnswers, proxied := run(t, server.url, proxy), server.take()
			if len(direct) < 2 {
				t.Fatalf("the server saw only %v", direct)
			}
			apartFromConnection := gocmp.Transformer("", func(s string) []byte { return connectionLines.ReplaceAll([]byte(s), nil) })
			if diff := gocmp.Diff(direct, proxied, apartFromConnection); diff != "" {
				t.Errorf("requests (-direct +proxied):\n%s", diff)
			}
			if diff := gocmp.Diff(directAnswers, proxiedAnswers, apartFromConnection); diff != "" {
				t.Errorf("responses (-direct +proxied):\n%s", diff)
			}
		})
	}
}

func TestAHeadThatCannotBeForwardedIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	p, server := startProgram(t), startWitness(t)
	put := "PUT " + server.url + "/ HTTP/1."
	for head, status := range map[string]int{
		"GET / HTTP/1.1":                                             http.StatusBadRequest,
		put + "0\r\nTransfer-Encoding: chunked":                      http.StatusBadRequest,
		put + "1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked": http.StatusBadRequest,
		put + "1\r\nX: " + strings.Repeat("x", 8<<20):                http.StatusRequestHeaderFieldsTooLarge,
	} {
		got, err := io.ReadAll(p.request(t, head, ""))
		if want := fmt.Sprint("HTTP/1.1 ", status); !bytes.HasPrefix(got, []byte(want)) || err != nil || server.take() != nil {
			t.Errorf("%.80q: got %q, %v", head, got, err)
		}
	}
}

func TestThePasswordNeverReachesAServer(t *testing.T) {
	t.Parallel()
	p := startProgram(t)
	for name, c := range map[string]struct{ fields, body, response string }{
		"no body":           {"Accept: */*", "", "200 OK"},
		"a body":            {"Content-Length: 2", "ab", "200 OK"},
		"chunks":            {"Transfer-Encoding: chunked", "1;x=y\r\na\r\n0\r\nX-Sum: 1\r\n\r\n", "200 OK"},
		"a refused Expect":  {"Content-Length: 500\r\nExpect: 100-continue", "", "403 Forbidden"},
		"a refused upgrade": {"Connection: Upgrade\r\nUpgrade: raw", "", "200 OK"},
	} {
		got := make(chan string, 1)
		target := serve(t, func(conn *net.TCPConn) { // it ignores Connection: close
			testkit.Must(io.WriteString(conn, "HTTP/1.1 "+c.response+"\r\nContent-Length: 0\r\n\r\n"))
			got <- string(testkit.Must(io.ReadAll(conn)))
		})
		head := "PUT http://" + target + "/ HTTP/1.1\r\nHost: a\r\n" + c.fields
		conn := p.request(t, head, c.body)
		if response := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil)); !response.Close {
			t.Errorf("%s: the response invites another request", name)
		}
		testkit.Must(io.WriteString(conn, p.withPassword(head)))
		testkit.OK(conn.CloseWrite())
		if sent := <-got; strings.Contains(sent, "Proxy-") || !strings.HasSuffix(sent, "\r\n\r\n"+c.body) {
			t.Errorf("%s: the server got %q", name, sent)
		}
	}
}

func TestAResponseArrivesAsTheServerSentOrCutIt(t *testing.T) {
	t.Parallel()
	p := startProgram(t)
	for sent, want := range map[string]string{
		"":                              "",
		"HTTP/1.0 200\nA: b\n\nall":     "HTTP/1.0 200\nA: b\nConnection: close\r\n\nall",
		"HTTP/1.1 200 OK\r\nContent-Le": "reset",
		"SSH-2.0-x\r\n":                 "HTTP/1.1 502",
	} {
		target := serve(t, func(conn *net.TCPConn) {
			testkit.Must(http.ReadRequest(bufio.NewReader(conn)))
			testkit.Must(io.WriteString(conn, sent))
		})
		got, err := io.ReadAll(p.request(t, "GET http://"+target+"/ HTTP/1.0", ""))
		if err != nil {
			got = []byte(err.Error())
		}
		if !bytes.Contains(got, []byte(want)) || want == "" && len(got) > 0 {
			t.Errorf("%q arrived as %q", sent, got)
		}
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
		{roots, "Connection: Upgrade\r\nUpgrade: raw", "200 OK data"},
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
		time.Sleep(100 * time.Millisecond) // so that the rest comes well after the response
		_, _ = io.WriteString(conn, c.rest)
		if body := <-got; body != "halffull <nil>" {
			t.Errorf("%s, answered with %q: the target got %s", c.framing, c.response, body)
		}
	}
}

func TestARefusalDoesNotWaitForTheBody(t *testing.T) {
	t.Parallel()
	p, server, dead := startProgram(t), startWitness(t), testkit.Listen(t)
	testkit.OK(dead.Close())
	for url, status := range map[string]int{server.url + "/denied": http.StatusForbidden, "http://" + dead.Addr().String(): http.StatusBadGateway} {
		for _, fields := range []string{"Content-Length: 4", "Content-Length: 4\r\nExpect: 100-continue", "Transfer-Encoding: chunked"} {
			conn := p.request(t, "PUT "+url+" HTTP/1.1\r\nHost: a\r\n"+fields, "")
			if response := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil)); response.StatusCode != status || !response.Close {
				t.Errorf("%s with %q: %s, with Close %v", url, fields, response.Status, response.Close)
			}
			testkit.OK(conn.Close())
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
