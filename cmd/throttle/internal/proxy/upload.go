package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/shape"
)

// An upload reads what a program sends through a tunnel, or as the body of a request. It keeps the receive window
// small, so that the program feels the limit, and it knows whether bytes were lost on their way to the target.
type upload struct {
	service *service
	client  *client
	from    io.Reader
	to      string

	holding  atomic.Bool  // the bytes of the last read have yet to be written
	lastRead atomic.Int64 // their number
	backlog  atomic.Int64 // the bytes that were read after the connection had ended
	begun    atomic.Bool  // a byte has been read
	atEOF    atomic.Bool  // the last one has
	failed   atomic.Bool  // a read has failed
}

// startUpload returns the reader of what c sends next. It has to be finished.
func (s *service) startUpload(c *net.TCPConn, from io.Reader, to string) *upload {
	s.mu.Lock()
	defer s.mu.Unlock()
	client := s.clients[c]
	if client.shaper == nil && len(s.limits.Options()) > 0 {
		up, _ := s.limitsOf(c)
		client.shaper = shape.Receiving(c, facts.Of(up))
	}
	client.upload = &upload{service: s, client: client, from: from, to: to}
	client.upload.holding.Store(true)
	return client.upload
}

func (u *upload) Read(p []byte) (int, error) {
	u.holding.Store(false)
	disconnected := isDisconnected(u.client.conn)
	u.client.shaper.Before()
	n, err := u.from.Read(p)
	u.client.shaper.After(n)
	if disconnected {
		u.backlog.Add(int64(n))
	}
	u.lastRead.Store(int64(n))
	u.holding.Store(n > 0)
	u.begun.CompareAndSwap(false, n > 0)
	u.atEOF.CompareAndSwap(false, errors.Is(err, io.EOF))
	u.failed.Store(err != nil && !errors.Is(err, io.EOF))
	return n, err
}

// finish reports a loss that the program cannot have noticed. whole says that the target got the end of the upload,
// and answered that the program may have seen the target end the exchange.
func (u *upload) finish(whole, answered bool) {
	dropped := u.holding.Swap(false)
	switch {
	case whole:
	case u.failed.Load() && u.backlog.Load() >= 2*segmentSize:
		// A reset discards what the program's own socket holds. That is nothing unless our window was full.
		u.service.reportLoss(fmt.Errorf("an upload to %s was cut: the program's connection was reset before all was "+
			"sent, which happens if it closes without reading what the server sends", u.to))
	case dropped && !answered && u.service.draining.Load():
		u.service.reportLoss(fmt.Errorf("an upload to %s was cut after the program had ended", u.to))
	}
}

// A requestBody is the upload of a plain request.
type requestBody struct {
	*upload
	io.Closer
	cancel  context.CancelFunc // of the request to the target
	handled chan struct{}
	ended   sync.Once

	refused  bool // the target has answered with no success, and the program was still there to see that
	accepted bool // the target has answered with success
}

// trackUpload returns r with a body that is read as an upload, and that body, on which the caller calls done.
func (s *service) trackUpload(r *http.Request) (*http.Request, *requestBody) {
	// A client may close while the end of its body still waits for the limit.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	body := &requestBody{
		upload: s.startUpload(clientOf(r.Context()), r.Body, r.URL.Host),
		Closer: r.Body, cancel: cancel, handled: make(chan struct{}),
	}
	tracked := r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				body.ended.Do(func() { body.finish(true, false) })
				go body.awaitLeaving(r.Context())
			}
		},
	}))
	tracked.Body = body
	return tracked, body
}

// awaitLeaving gives the request up if the client leaves without its answer. That is put off, because the transport
// may still have to flush its buffer.
func (b *requestBody) awaitLeaving(request context.Context) {
	<-request.Done()
	select {
	case <-b.handled: // the request's context ends then too
	default:
		b.client.sent.Store(true)
		time.AfterFunc(defaultDrain, b.cancel)
	}
}

// answered takes the status of the target's response. A nil body ignores it.
func (b *requestBody) answered(status int) {
	if b != nil {
		b.accepted = status/100 == 2
		b.refused = status >= http.StatusMultipleChoices && !b.service.draining.Load()
	}
}

// provesWhole reports whether the last write succeeded. The target's answer to it may be here before it has returned.
func (b *requestBody) provesWhole() bool {
	written := drain{timeout: failTimeout, finished: func() bool { return !b.holding.Load() }}
	return b.atEOF.Load() && written.wait(context.Background())
}

// done ends the request.
func (b *requestBody) done() {
	b.ended.Do(func() {
		// A success hides from the program that the rest of the body was not sent.
		if b.accepted && b.begun.Load() && !b.provesWhole() {
			b.service.reportLoss(fmt.Errorf("an upload to %s was cut: the server answered before it had all of it", b.to))
			b.finish(false, true)
			return
		}
		b.finish(false, b.refused || b.accepted)
	})
	close(b.handled)
	b.cancel()
}
