// Package throttlehttp limits the bodies of HTTP requests and responses, in servers and clients, on HTTP/1.1 and
// HTTP/2. Headers and framing are not counted; to count every byte on the wire, use [throttle.NewListener] or
// [throttle.NewDialFunc].
package throttlehttp

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/throttle/throttle"
)

// NewHandler returns a handler that calls next with the request's body limited by read and the response's by write.
// It calls limits once for each request. Either limiter may be nil, and so may limits.
//
// A limited body fails once the request's context has ended, waiting or not, so put middleware that answers a timeout
// outside this handler. A wait also ends at a deadline set through [http.ResponseController], when the server closes
// the connection and, on Linux, when the client leaves during a pause. Flush and Hijack work wherever they did, and so
// does sendfile if outer writers have Unwrap. A hijacked connection keeps both limits, and outlives the context.
//
// Once the limit has cut a response, later writes fail too, and the connection or HTTP/2 stream is reset when next
// returns. If outer middleware hides the connection, the handler answers 503 or, when it is too late for that, panics
// with [http.ErrAbortHandler]. Under a server the goroutine then ends even if that is recovered, as with runtime.Goexit. An
// error status that next set is left to stand if none of its body was sent.
//
// [http.MaxBytesReader] closes the connection only if it is given the server's own writer, so put
// [http.MaxBytesHandler] outside this handler. The writer is no http.Pusher; call its Unwrap for that. With a limited
// request body, outer middleware sees r.Pattern, path values and parsed forms only after next has returned.
//
// net/http offers no way to show a cut if outer middleware without Unwrap began the response itself, or if the body
// ends with a connection that cannot be reset, as HTTP/1.0 on a Unix socket does. A paused handler does not
// notice that its client has left behind a listener that hides the socket, or while the socket's buffer is full; a deadline
// bounds that wait.
func NewHandler(next http.Handler, limits func(*http.Request) (read, write throttle.Limiter)) http.Handler {
	if limits == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		read, write := limits(r)
		if read == nil && write == nil {
			next.ServeHTTP(w, r)
			return
		}
		bodyLimit := write
		if r.Method == http.MethodHead {
			bodyLimit = nil // the server discards it
		}
		rw := &responseWriter{ResponseWriter: w, sink: sink{w: w}, limit: throttle.Chain(bodyLimit)}
		writeCtx, stop := waitContext(w, r, bodyLimit)
		defer stop()
		rw.out = throttle.NewWriter(&rw.sink, bodyLimit, throttle.WithContext(writeCtx))
		defer rw.sink.Writes.SetDeadline(time.Time{}) // its timer would keep a finished request in memory

		// A deferred call also covers a handler that panics on a failed write, as httputil.ReverseProxy does.
		defer func() {
			if rw.cutLooksWhole() && !rw.abort(r) {
				panicToAbort(r.Context(), recover())
			}
		}()

		inner := r
		if read != nil && hasBody(r.Body) {
			readCtx, stop := waitContext(w, r, read)
			defer stop()
			rw.in = &bareBody{ReadCloser: r.Body}
			inner = withBody(r, throttle.NewReader(rw.in, read, throttle.WithContext(readCtx)))
			defer rw.in.Reads.SetDeadline(time.Time{})
			defer copyResults(r, inner)
		}
		if canHijack(w) {
			next.ServeHTTP(hijacker{rw, read, write}, inner)
		} else {
			next.ServeHTTP(rw, inner)
		}
	})
}

// canHijack looks as far as a ResponseController does, which would otherwise unwrap its way to the bare connection.
func canHijack(w http.ResponseWriter) bool {
	for {
		switch t := w.(type) {
		case http.Hijacker:
			return true
		case interface{ Unwrap() http.ResponseWriter }:
			w = t.Unwrap()
		default:
			return false
		}
	}
}

// A hijacker is a type of its own, because handlers probe for Hijack by type assertion.
type hijacker struct {
	*responseWriter
	read, write throttle.Limiter
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	bare, buf, err := h.control().Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.hijacked.Store(true)
	c := throttle.NewConn(bare, h.read, h.write)
	// What the server has read ahead must stay in the buffer, where WebSocket libraries look for it.
	ahead, _ := buf.Peek(buf.Reader.Buffered())
	throttle.Chain(h.read).Charge(len(ahead))
	buf.Reader.Reset(io.MultiReader(bytes.NewReader(bytes.Clone(ahead)), c))
	_, _ = buf.Peek(len(ahead))
	buf.Writer.Reset(c)
	return c, buf, nil
}
