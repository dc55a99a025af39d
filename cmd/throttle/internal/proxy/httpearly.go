package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// A transmission is the sending of one request's body to a target that may answer before it has all of it. A transport
// closes its connection 50 ms after such an early response, which under a limit would cut nearly any body.
type transmission struct {
	request *http.Request
	ended   context.Context // when the body has been sent, has failed or is no longer wanted
	end     context.CancelFunc
	target  *targetConn // nil under TLS

	read     atomic.Bool // the client's body has been read to its end
	answered atomic.Bool // the target has begun a response
	flushing atomic.Bool // the next write is the last
}

// transmit returns r with hooks that report to a new transmission, which has to be ended.
func transmit(r *http.Request) (*http.Request, *transmission) {
	t := &transmission{request: r}
	t.ended, t.end = context.WithCancel(r.Context())
	if r.ContentLength == 0 {
		t.read.Store(true)
		t.end()
	}
	hooked := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			if t.target, _ = info.Conn.(*targetConn); t.target != nil {
				t.target.transmission.Store(t)
			}
		},
		GotFirstResponseByte: func() { t.answered.Store(true) },
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil && r.ContentLength < 0 {
				t.flushing.Store(true) // the last chunk is still in the transport's buffer
			} else {
				t.end()
			}
		},
	}))
	hooked.Body = watchedBody{r.Body, &t.read, r.Body.Close}
	return hooked, t
}

// wrote is called after each write to the target. It may be called on nil, as may postponeClose.
func (t *transmission) wrote() {
	if t != nil && t.flushing.Load() {
		t.end()
	}
}

// postponeClose reports whether the body is being sent after a response. If so, it closes c when that has ended.
func (t *transmission) postponeClose(c io.Closer) bool {
	if t == nil || !t.answered.Load() || t.ended.Err() != nil {
		return false
	}
	context.AfterFunc(t.ended, func() { _ = c.Close() })
	return true
}

// closeIfUnread makes a response the last of its connection if the body is unread. The server would take the rest of
// that for the next request.
func (t *transmission) closeIfUnread(response http.Header) {
	if !t.read.Load() {
		response.Set("Connection", "close")
	}
}

// outlast makes the exchange go on after an early success, until the body has been sent.
func (t *transmission) outlast(w http.ResponseWriter, response *http.Response) {
	t.closeIfUnread(response.Header)
	// A response without a length ends only when the handler returns, so the client must not be waiting for that.
	clientGoesOn := t.request.ContentLength > 0 && t.request.Header.Get("Expect") == ""
	accepted := response.StatusCode < http.StatusMultipleChoices
	if t.target == nil || !accepted || response.ContentLength < 0 && !clientGoesOn {
		return
	}
	body, whole := response.Body, new(atomic.Bool)
	response.Body = watchedBody{body, whole, func() error {
		if whole.Load() && t.ended.Err() == nil && http.NewResponseController(w).Flush() == nil {
			<-t.ended.Done()
		}
		return body.Close()
	}}
}

// A watchedBody records that it was read to its end, and has its Close replaced.
type watchedBody struct {
	from  io.Reader
	whole *atomic.Bool
	close func() error
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if errors.Is(err, io.EOF) {
		b.whole.Store(true)
	}
	return n, err
}

func (b watchedBody) Close() error { return b.close() }
