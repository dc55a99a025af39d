package throttlehttp

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
)

func hasBody(body io.ReadCloser) bool { return body != nil && body != http.NoBody }

// A bareBody is the body that a wrapper reads.
type bareBody struct {
	facts.Body
	io.ReadCloser
}

// A limitedBody remembers the body that it limits, for a transport that wraps another of ours.
type limitedBody struct {
	*throttle.ThrottledReader
	bare io.Reader
}

// limitBody returns a client's body limited by lim until ctx ends, or body itself if there is nothing to limit.
func limitBody(ctx context.Context, body io.ReadCloser, lim throttle.Limiter) io.ReadCloser {
	if lim == nil || !hasBody(body) {
		return body
	}
	// A transport sends what each read brings in a packet of its own.
	return limitedBody{throttle.NewReader(&bareBody{facts.Body{OnTCP: true}, body}, lim, throttle.WithContext(ctx)), body}
}

// An upgradedBody is the body of a response with status 101, which can also be written.
type upgradedBody struct {
	io.ReadWriteCloser
	bare *bareUpgrade
}

type bareUpgrade struct {
	facts.Body
	io.ReadWriteCloser
}

func limitUpgraded(body io.ReadWriteCloser, read, write throttle.Limiter) upgradedBody {
	bare := &bareUpgrade{ReadWriteCloser: body}
	return upgradedBody{throttle.NewReadWriter(bare, read, write), bare}
}

// CloseWrite behaves as that of a throttle.ThrottledConn does.
func (u upgradedBody) CloseWrite() error {
	c, ok := u.bare.ReadWriteCloser.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	err := c.CloseWrite()
	if err == nil {
		u.bare.Writes.Close(net.ErrClosed)
	}
	return err
}
