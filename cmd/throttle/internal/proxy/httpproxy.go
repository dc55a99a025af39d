package proxy

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/http1"
)

// An httpProxy is a forward proxy for one program. Other users of the machine can reach its port, so it has a password.
type httpProxy struct {
	*service
	password string
	used     atomic.Bool
}

func newHTTPProxy(s *service) *httpProxy { return &httpProxy{service: s, password: rand.Text()} }

func (p *httpProxy) url(addr net.Addr) string {
	return fmt.Sprintf("http://throttle:%s@%s", p.password, addr)
}

// serve accepts clients until ctx ends.
func (p *httpProxy) serve(ctx context.Context, ln net.Listener) {
	context.AfterFunc(ctx, func() { _ = ln.Close() })
	for {
		c, err := p.accept(ctx, ln)
		if err != nil {
			return
		}
		go p.handle(c)
	}
}

// handle serves the one request of a connection.
func (p *httpProxy) handle(c *client) {
	defer p.release(c)
	in := bufio.NewReader(c.conn)
	_ = c.conn.SetReadDeadline(time.Now().Add(dialTimeout))
	request, err := http1.ReadRequest(in)
	_ = c.conn.SetReadDeadline(time.Time{})
	switch {
	case errors.Is(err, io.EOF):
		c.refuse("")
	case errors.Is(err, http1.ErrTooLarge):
		c.refuse(refusal(http.StatusRequestHeaderFieldsTooLarge, err))
	case err != nil:
		c.refuse(refusal(http.StatusBadRequest, err))
	case !p.hasPassword(request):
		c.refuse(refusal(http.StatusProxyAuthRequired, errors.New("this proxy is only for the program that it started")))
	default:
		p.used.Store(true)
		if err := p.passOn(c, request, in); err != nil {
			c.refuse(refusal(http.StatusBadGateway, err))
		}
	}
}

func (p *httpProxy) hasPassword(r http1.Request) bool {
	scheme, encoded, _ := strings.Cut(strings.Join(r.Values("Proxy-Authorization"), ","), " ")
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	_, password, _ := strings.Cut(string(decoded), ":")
	return strings.EqualFold(scheme, "Basic") && subtle.ConstantTimeCompare([]byte(password), []byte(p.password)) == 1
}

// passOn relays a request, whose rest is in in, until both sides have ended. It fails if it cannot reach the server.
func (p *httpProxy) passOn(c *client, request http1.Request, in *bufio.Reader) error {
	target, err := p.dial(request.Address)
	if err != nil {
		return err
	}
	up, down := p.limitsOf(c.conn)
	var server io.ReadWriteCloser = target
	if request.TLS {
		// The limits go below TLS, so that they count its handshake too.
		if server, err = startTLS(throttle.NewConn(target, down, up, p.limits.Options()...), request.Address); err != nil {
			return err
		}
		up, down = nil, nil
	}
	r := &relay{client: newEnd(c.conn, c.conn, down, p.limits.Options()), target: newEnd(target, server, up, p.limits.Options())}
	r.upload = &upload{service: p.service, client: c, from: in, to: request.Address}
	if request.Tunnel {
		_, _ = io.WriteString(c.conn, "HTTP/1.1 200 OK\r\n\r\n") // if this fails, the relay fails too
	} else {
		x := p.newExchange(request, in, server)
		r.upload.from, r.upload.exchange, r.target.copyTo = x.fromClient(), x, x.copyResponse
	}
	p.relay(c, r, request.Address)
	return nil
}

// startTLS returns a TLS connection over c whose Close only closes c. TLS would announce a clean end also after a cut.
func startTLS(c net.Conn, address string) (io.ReadWriteCloser, error) {
	host, _, _ := net.SplitHostPort(address)
	secure := tls.Client(c, &tls.Config{ServerName: host})
	if err := secure.Handshake(); err != nil {
		_ = c.Close()
		return nil, err
	}
	return struct {
		io.ReadWriter
		io.Closer
	}{secure, c}, nil
}

// refusal returns a response of the proxy's own.
func refusal(status int, cause error) string {
	var challenge string
	if status == http.StatusProxyAuthRequired {
		challenge = "Proxy-Authenticate: Basic realm=\"throttle\"\r\n"
	}
	body := fmt.Sprintln("throttle:", cause)
	return fmt.Sprintf("HTTP/1.1 %d %s\r\n%sContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), challenge, len(body), body)
}

// refuse sends a response and closes the connection. It first reads what the client still sends, because many clients
// look for a response only after they have sent the body, and a close with unread bytes would reset them.
func (c *client) refuse(response string) {
	c.sent.Store(true)
	flushOnClose(c.conn)
	_ = c.conn.SetDeadline(time.Now().Add(defaultDrain))
	_, _ = io.WriteString(c.conn, response)
	_ = c.conn.CloseWrite()
	_, _ = io.Copy(io.Discard, c.conn)
	_ = c.conn.Close()
}
