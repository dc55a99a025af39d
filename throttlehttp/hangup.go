package throttlehttp

import (
	"context"
	"math"
	"net/http"
	"syscall"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/sys"
)

// hangUpInterval is how often the connection of a request is checked.
const hangUpInterval = time.Second

// waitContext returns the context that ends a body's waits for lim, and a function to call after the handler. A body
// without a limit does not fail when the request's context ends.
//
// An HTTP/1 server learns that a connection has ended only by reading from it, which it does not do while a request
// body or a pipelined request is unread. A handler that waits for a paused limiter would then wait for ever, so this
// checks the socket.
func waitContext(w http.ResponseWriter, r *http.Request, lim throttle.Limiter) (ctx context.Context, stop func()) {
	if lim == nil {
		return context.Background(), func() {}
	}
	socket, ok := sys.Innermost(connOf(w)).(syscall.Conn)
	if !ok {
		return r.Context(), func() {}
	}
	ctx, cancel := context.WithCancel(r.Context())
	var timer *time.Timer
	timer = time.AfterFunc(math.MaxInt64, func() {
		if isAbandoned(socket, lim) {
			cancel()
		} else if ctx.Err() == nil {
			timer.Reset(hangUpInterval)
		}
	})
	timer.Reset(hangUpInterval)         // only now, since the function reads timer
	return ctx, func() { timer.Stop() } // ctx ends with the request's, until when outer middleware may use the body
}

// isAbandoned reports whether the server has closed socket, or the client has while lim is paused. Without a pause the
// handler goes on, because a client may close as soon as its whole upload is in the kernel's buffers.
func isAbandoned(socket syscall.Conn, lim throttle.Limiter) bool {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	left := false
	err = raw.Control(func(fd uintptr) { left = throttle.StateOf(lim).Paused && peerClosed(fd) })
	return err != nil || left
}
