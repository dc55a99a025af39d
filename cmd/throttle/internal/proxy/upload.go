package proxy

import (
	"cmp"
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

// trackUpload returns r with a body that is read as an upload. The caller calls finish when it has dealt with r.
//
// A client may close while the end of its body still waits for the limit. So the new request is cancelled only when
// the body has been written too, and defaultDrain later, because the transport still has to flush its buffer.
func (s *service) trackUpload(r *http.Request) (tracked *http.Request, finish func()) {
	u := s.startUpload(clientOf(r.Context()), r.Body, cmp.Or(r.URL.Host, r.Host))
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	var answered atomic.Bool
	var once sync.Once
	handled := make(chan struct{})
	written := func() {
		u.finish(true, false)
		go func() {
			select {
			case <-r.Context().Done():
			case <-handled:
			}
			select {
			case <-handled:
			default:
				u.client.sent.Store(true)
				time.AfterFunc(defaultDrain, cancel)
			}
		}()
	}
	tracked = r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() { answered.Store(!s.draining.Load()) },
		Got100Continue:       func() { answered.Store(false) },
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				once.Do(written)
			}
		},
	}))
	tracked.Body = struct {
		io.Reader
		io.Closer
	}{u, r.Body}
	return tracked, func() {
		once.Do(func() { u.finish(false, answered.Load()) })
		close(handled)
		cancel()
	}
}
