package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
)

// tunnel serves a CONNECT request.
func (p *httpProxy) tunnel(w http.ResponseWriter, r *http.Request) {
	// A client that half-closes after its first bytes ends the request's context, and still wants the answer.
	target, err := p.dial(context.WithoutCancel(r.Context()), "tcp", r.Host)
	if err != nil {
		badGateway(w, r, err)
		return
	}
	p.hijackAndRelay(w, r, []byte("HTTP/1.1 200 OK\r\n\r\n"), target.(*net.TCPConn), r.Host)
}

// isUpgrade reports whether the client asked for another protocol, such as WebSocket, and the target has switched to one.
func isUpgrade(response *http.Response) bool {
	_, switched := response.Body.(io.Writer)
	return switched && response.Request.Header.Get("Upgrade") != ""
}

// upgrade passes on a response for which isUpgrade holds, and then relays the two connections.
func (p *httpProxy) upgrade(w http.ResponseWriter, r *http.Request, response *http.Response, target *targetConn) {
	target.upgraded.Store(true) // so the body ends after what the transport has read already
	answer := bytes.NewBufferString("HTTP/1.1 " + response.Status + "\r\n")
	_ = response.Header.Write(answer)
	answer.WriteString("\r\n")
	_, _ = answer.ReadFrom(response.Body)
	p.hijackAndRelay(w, r, answer.Bytes(), target.bare, target.address)
}

// hijackAndRelay takes the client's connection from the HTTP server, sends answer, and relays until both sides have ended.
func (p *httpProxy) hijackAndRelay(w http.ResponseWriter, r *http.Request, answer []byte, target *net.TCPConn, to string) {
	client := clientOf(r.Context())
	defer p.release(client) // the server does not report the end of a hijacked connection
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = target.Close()
		return
	}
	_, _ = client.Write(answer) // if this fails, the relay fails too
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	p.relay(client, target, to, early)
}
