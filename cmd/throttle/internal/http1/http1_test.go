package http1

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

// crlf gives the lines of a test the endings that HTTP has.
var crlf = strings.NewReplacer("\n", "\r\n").Replace

// forward returns what a server gets of the text that a client sends, and what is left of that text.
func forward(from io.Reader) (r Request, head, body, rest string, err error) {
	in := bufio.NewReader(from)
	if r, err = ReadRequest(in); err != nil {
		return r, "", "", "", err
	}
	framed, err := io.ReadAll(r.Body(in))
	left, _ := io.ReadAll(in)
	return r, r.ForServer(), string(framed), string(left), err
}

var forwarded = []struct{ head, address, arrives, body string }{
	{head: "GET http://a HTTP/1.1\nHost: a", address: "a:80", arrives: "GET / HTTP/1.1\nHost: a\nConnection: close"},
	{head: "\nGET HTTPS://u:p@[::1]?a/b#c HTTP/1.0", address: "[::1]:443", arrives: "GET /?a/b HTTP/1.0\nHost: [::1]\nConnection: close"},
	{head: "OPTIONS http://a:81 HTTP/1.1\nhost:b", address: "a:81", arrives: "OPTIONS * HTTP/1.1\nhost:b\nConnection: close"},
	{
		head:    "GET http://a//é%2F|@%? HTTP/1.1\nz: 1\nproxy-authorization: x\nHost: a\nProxy-Connection: x\nconnection: Close\nA:",
		address: "a:80", arrives: "GET //é%2F|@%? HTTP/1.1\nz: 1\nHost: a\nconnection: Close\nA:",
	},
	{
		head:    "GET http://a/ HTTP/1.1\nConnection: Keep-Alive, TE\nHost: a\nTE: trailers",
		address: "a:80", arrives: "GET / HTTP/1.1\nHost: a\nTE: trailers\nConnection: close, te",
	},
	{
		head:    "GET http://a/ HTTP/1.1\nHost: a\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AA",
		address: "a:80", arrives: "GET / HTTP/1.1\nHost: a\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AA",
	},
	{
		head:    "PUT http://a/ HTTP/1.1\nHost: a\nContent-Length: 2\nContent-Length: 2",
		address: "a:80", arrives: "PUT / HTTP/1.1\nHost: a\nContent-Length: 2\nContent-Length: 2\nConnection: close", body: "ab",
	},
	{
		head:    "PUT http://a/ HTTP/1.1\nHost: a\nTransfer-Encoding: gzip, Chunked",
		address: "a:80", arrives: "PUT / HTTP/1.1\nHost: a\nTransfer-Encoding: gzip, Chunked\nConnection: close",
		body: "0A;x=y\n0\n\nabcde\n1\nf\n0\nX-Sum: 1\n\n",
	},
}

func TestARequestIsForwardedUpToItsEnd(t *testing.T) {
	for _, c := range forwarded {
		for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			r, head, body, rest, err := forward(split(strings.NewReader(crlf(c.head+"\n\n"+c.body) + "next")))
			if r.Address != c.address || head != crlf(c.arrives+"\n\n") || body != crlf(c.body) || rest != "next" || err != nil {
				t.Errorf("%q: %q and %q go to %s, %q is left, %v", c.head, head, body, r.Address, rest, err)
			}
		}
	}
}

const put = "PUT http://a/ HTTP/1.1\n"

var refused = map[string]string{
	"\x16\x03\x01\n":                        "does not start with",
	"GET http://a/b c HTTP/1.1\n":           "does not start with",
	"PRI * HTTP/2.0\n":                      "does not start with",
	"GET / HTTP/1.1\n":                      "needs an http://",
	"OPTIONS * HTTP/1.1\n":                  "needs an http://",
	"GET ftp://a/ HTTP/1.1\n":               "needs an http://",
	"GET http://:80/ HTTP/1.1\n":            "no host",
	"GET http://a:b/ HTTP/1.1\n":            "invalid port",
	"CONNECT a HTTP/1.1\n":                  "missing port",
	put + "A: b":                            "unexpected EOF",
	put + "Content-Length : 1\n\n":          "line 2",
	put + "A: b\n Content-Length: 1\n\n":    "line 3",
	put + "A: b\rContent-Length: 1\n\n":     "line 2",
	put + "Host: a\nHost: b\n\n":            "more than one Host",
	put + "Content-Length: +1\n\n":          "not one number",
	put + "Content-Length: 1, 2\n\n":        "not one number",
	put + "Content-Length:\n\n":             "not one number",
	put + "Content-Length: 2\n\na":          "unexpected EOF",
	put + "Transfer-Encoding: identity\n\n": "does not end in",

	put + "Transfer-Encoding: chunked, chunked\n\n":           "does not end in",
	put + "Transfer-Encoding: chunked\nContent-Length: 1\n\n": "both",
	put + "Transfer-Encoding: chunked\n\n1\nab\n":             "malformed",
	put + "Transfer-Encoding: chunked\n\n-1\n":                "malformed",
	put + "Transfer-Encoding: chunked\n\n10000000000000000\n": "malformed",
	put + "Transfer-Encoding: chunked\n\n0\n" + put:           "malformed",
	"PUT http://a/ HTTP/1.0\nTransfer-Encoding: chunked\n\n":  "HTTP/1.0 lacks",
}

func TestAnAmbiguousRequestIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range refused {
		if _, _, _, _, err := forward(strings.NewReader(crlf(text))); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want %q", text, err, cause)
		}
	}
}

func TestAnOversizedHeadIsNotReadToItsEnd(t *testing.T) {
	for _, filler := range []string{"x", "\n", "A: b\n"} {
		start := put
		if filler == "\n" {
			start = ""
		}
		text := strings.NewReader(start + strings.Repeat(filler, 2*maxHead))
		if _, err := ReadRequest(bufio.NewReader(text)); !errors.Is(err, ErrTooLarge) || text.Len() < maxHead/2 {
			t.Errorf("%q: %v, with %d bytes unread", filler, err, text.Len())
		}
	}
}

// A body that is streamed must not wait in the proxy for its next chunk.
func TestABodyReturnsWhatHasArrivedInOneRead(t *testing.T) {
	for arrived, want := range map[string]string{"1\na\n1\nb\n": "1\na\n1\nb\n", "1\na\n5": "1\na\n", "5\n": "5\n", "5\nab": "5\nab"} {
		text := strings.NewReader(crlf(put + "Transfer-Encoding: chunked\n\n" + arrived))
		in, p := bufio.NewReader(io.MultiReader(text, iotest.ErrReader(errors.New("it waits")))), make([]byte, 100)
		r, _ := ReadRequest(in)
		if n, err := r.Body(in).Read(p); string(p[:n]) != crlf(want) || err != nil {
			t.Errorf("%q: got %q, %v", arrived, p[:n], err)
		}
	}
}

// FuzzRequest takes net/http for the server. Where that accepts what is forwarded, it has to find the same end.
func FuzzRequest(f *testing.F) {
	for _, c := range forwarded {
		f.Add(crlf(c.head + "\n\n" + c.body + put))
	}
	for text := range refused {
		f.Add(crlf(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, head, body, rest, err := forward(strings.NewReader(text))
		if err != nil || r.Tunnel {
			return
		}
		if !strings.HasSuffix(text, r.String()+body+rest) {
			t.Fatalf("it was read as %q, %q and %q", r.String(), body, rest)
		}
		in := bufio.NewReader(strings.NewReader(head + body + "next"))
		parsed, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		if parsed.Header["Proxy-Authorization"] != nil {
			t.Errorf("%q has the password", head)
		}
		_, err = io.Copy(io.Discard, parsed.Body)
		if left, _ := io.ReadAll(in); err == nil && string(left) != "next" {
			t.Errorf("after %q and %q, the server has %q left", head, body, left)
		}
	})
}

func FuzzResponse(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nbody")
	f.Add("HTTP/1.0 100\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ReadResponse(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		again, err := ReadResponse(bufio.NewReader(strings.NewReader(r.Last())))
		if err != nil || again.Status != r.Status || again.String() != r.Last() || again.Last() != r.Last() {
			t.Errorf("%q was read again as %q, %v", r.Last(), again, err)
		}
	})
}
