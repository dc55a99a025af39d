package throttlehttp

import (
	"context"
	"errors"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/throttle/throttle/internal/sys"
)

// cutLooksWhole reports whether the limit cut the response, and the client could take what is left for a success.
func (w *responseWriter) cutLooksWhole() bool {
	if w.cutErr() == nil || w.hijacked.Load() {
		return false
	}
	status := w.status.Load()
	bodiless := status == http.StatusNoContent || status == http.StatusNotModified
	return w.sink.used.Load() || (status < http.StatusBadRequest && !bodiless)
}

// abort makes the response fail at the client, and reports whether it could. It does not panic, because outer
// middleware may swallow a panic, or lose the log line that it writes after the handler.
func (w *responseWriter) abort(r *http.Request) bool {
	// A write deadline that has passed resets an HTTP/2 stream. On HTTP/1 it keeps the end of the body from being sent.
	past := time.Unix(1, 0)
	expired := w.control().SetWriteDeadline(past) == nil
	if r.ProtoMajor == 1 {
		_ = w.control().SetReadDeadline(past) // the server reads the rest of the request before it writes a header
		if expired && w.hasFraming(r) && w.flushFails() {
			return true
		}
		if w.resetConn(r) {
			return true
		}
	}
	if expired {
		return true
	}
	if w.status.Load() != 0 || w.sink.used.Load() {
		return false
	}
	for _, name := range []string{"Content-Length", "Cache-Control", "Expires", "Etag", "Last-Modified"} {
		w.Header().Del(name) // these describe the body that was not sent
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	return true
}

// hasFraming reports whether an HTTP/1 body has a length or chunks, so that a plain close shows that it is short.
func (w *responseWriter) hasFraming(r *http.Request) bool {
	return r.ProtoAtLeast(1, 1) && w.Header().Get("Transfer-Encoding") != "identity"
}

// flushFails flushes, and reports whether that timed out, after which the server sends nothing more and closes the
// connection. That is better than a hijack, after which the server logs each write of outer middleware.
func (w *responseWriter) flushFails() bool {
	var timeout net.Error
	return errors.As(w.control().Flush(), &timeout) && timeout.Timeout()
}

// resetConn closes an HTTP/1 connection with a TCP reset where it can, and reports whether it got the connection. A
// plain close, or a TLS close_notify, is the regular end of a body without framing.
func (w *responseWriter) resetConn(r *http.Request) bool {
	conn, _, err := w.control().Hijack()
	if err != nil {
		return false
	}
	bare := sys.Innermost(conn)
	if tcp, ok := bare.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = bare.Close()
	_ = conn.Close() // a wrapper may have more to release
	if r.MultipartForm != nil {
		_ = r.MultipartForm.RemoveAll() // the server does not clean up after a hijack
	}
	return true
}

// timeoutHeadStart is how long http.TimeoutHandler gets to see that its context has ended. If it finds a panic at the
// same time, it chooses between the two at random.
const timeoutHeadStart = 100 * time.Millisecond

// panicToAbort has the server abort a response whose connection is out of reach. The cause is that of the handler's own
// panic, or nil.
func panicToAbort(ctx context.Context, cause any) {
	if cause == nil {
		cause = http.ErrAbortHandler
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		time.Sleep(timeoutHeadStart)
	}
	// If middleware recovered and returned, the server would end the body as if it were whole. A Goexit goes on after that.
	defer func() { panic(cause) }()
	if ctx.Value(http.ServerContextKey) != nil {
		runtime.Goexit()
	}
}
