package http1

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const token = "[-!#$%&'*+.^_`|~0-9A-Za-z]+"

var (
	requestLine = regexp.MustCompile(`^(` + token + `) ([^\x00- \x7f]+) (HTTP/1\.[01])$`)
	// A field that is folded, or has a space before its colon or a lone CR, means different things to different servers.
	fieldLine    = regexp.MustCompile(`^` + token + `:[^\x00\r]*$`)
	absoluteForm = regexp.MustCompile(`^((?i:https?))://(?:[^/?#]*@)?([^/?#]+)([^#]*)`) // Python's urllib sends the fragment
)

// chunked is the length of a body that comes in chunks.
const chunked = -1

// A Request is the head of a request to a proxy.
type Request struct {
	Head
	Address string // the server's host and port
	Tunnel  bool   // the method is CONNECT
	TLS     bool   // the URL starts with https://

	line   string // the start line for the server, without its ending
	host   string // as in the URL
	length int64  // of the body
}

// ReadRequest reads the head of a request. It refuses one for which a server could find another end of the head or the
// body than the proxy does. It returns io.EOF only if no request began.
func ReadRequest(in *bufio.Reader) (r Request, err error) {
	if r.Head, err = readHead(in, r.parseLine); err != nil {
		return r, err
	}
	for i, line := range r.Head[1 : len(r.Head)-1] {
		if !fieldLine.MatchString(content(line)) {
			// The line is not quoted, since it may hold a password.
			return r, fmt.Errorf("line %d of the request is not of the form \"Name: value\"", i+2)
		}
	}
	if len(r.Values("Host")) > 1 {
		return r, errors.New("the request has more than one Host")
	}
	r.length, err = r.bodyLength()
	return r, err
}

func (r *Request) parseLine(line string) error {
	parts := requestLine.FindStringSubmatch(line)
	if parts == nil {
		return errors.New(`the request does not start with "METHOD URL HTTP/1.1"`)
	}
	method, target, version := parts[1], parts[2], parts[3]
	if method == "CONNECT" {
		r.Tunnel, r.Address = true, target
		_, _, err := net.SplitHostPort(target)
		return err
	}
	if parts = absoluteForm.FindStringSubmatch(target); parts == nil {
		return errors.New("the proxy needs an http:// or https:// URL, or CONNECT")
	}
	r.TLS, r.host = strings.EqualFold(parts[1], "https"), parts[2]
	server, err := url.Parse("//" + r.host)
	if err != nil {
		return err
	}
	if server.Hostname() == "" {
		return errors.New("the URL has no host")
	}
	port := "80"
	if r.TLS {
		port = "443"
	}
	r.Address = net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), port))

	path := parts[3]
	if path == "" && method == "OPTIONS" {
		path = "*" // RFC 9112, section 3.2.4
	} else if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	r.line = method + " " + path + " " + version
	return nil
}

func (r *Request) bodyLength() (int64, error) {
	lengths, codings := slices.Compact(r.list("Content-Length")), r.list("Transfer-Encoding")
	switch {
	case len(codings) > 0 && len(lengths) > 0:
		return 0, errors.New("the request has both Transfer-Encoding and Content-Length")
	case len(codings) > 0 && strings.HasSuffix(r.line, "HTTP/1.0"):
		return 0, errors.New("the request has Transfer-Encoding, which HTTP/1.0 lacks")
	case len(codings) > 0 && slices.Index(codings, "chunked") != len(codings)-1:
		return 0, errors.New("the request's Transfer-Encoding does not end in one \"chunked\"")
	case len(codings) > 0:
		return chunked, nil
	case len(lengths) == 0:
		return 0, nil
	}
	n, err := strconv.ParseUint(lengths[0], 10, 63)
	if err != nil || len(lengths) > 1 {
		return 0, errors.New("the request's Content-Length is not one number")
	}
	return int64(n), nil
}

// WantsUpgrade reports whether the client asks for another protocol, such as WebSocket.
func (r Request) WantsUpgrade() bool { return len(r.Values("Upgrade")) > 0 }

// AwaitsContinue reports whether the client may hold its body back until the server asks for it.
func (r Request) AwaitsContinue() bool { return slices.Contains(r.list("Expect"), "100-continue") }

// ForServer returns the head that the client would have sent to the server directly, as the last request of its
// connection. A request for an upgrade keeps its Connection, which servers compare with what they expect.
func (r Request) ForServer() string {
	h := r.without("Proxy-Authorization").without("Proxy-Connection")
	h[0] = r.line + "\r\n"
	if len(h.Values("Host")) == 0 {
		h = h.with("Host", r.host)
	}
	if !r.WantsUpgrade() {
		h = h.closing()
	}
	return h.String()
}
