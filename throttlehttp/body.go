package throttlehttp

import (
	"context"
	"io"
	"net"

	"github.com/throttle/throttle"
)

// A limitedBody remembers the body that it limits, for a transport that wraps another of ours.
type limitedBody struct {
	*throttle.ThrottledReader
	bare io.Reader
}

// limitBody returns body limited by lim until ctx ends, or body itself if there is nothing to limit.
func limitBody(ctx context.Context, body io.ReadCloser, lim throttle.Limiter) io.ReadCloser {
	if lim == nil || !hasBody(body) {
		return body
	}
	return limitedBody{throttle.NewReader(onTCP{stream{ReadCloser: body}}, lim, throttle.WithContext(ctx)), body}
}

// onTCP says that a body travels on TCP, so that its reads fill a segment at a low rate. A transport sends what each
// read brings in a packet of its own.
type onTCP struct{ stream }

func (onTCP) LocalAddr() net.Addr { return &net.TCPAddr{} }
