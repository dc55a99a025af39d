package throttlehttp

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

func hasBody(body io.ReadCloser) bool { return body != nil && body != http.NoBody }

// A stream presents a body as a net.Conn, so that a throttle.ThrottledConn can give its waits deadlines. Only the side
// that is set may be used.
type stream struct {
	io.ReadCloser
	w io.Writer
}

func (s stream) Write(p []byte) (int, error) { return s.w.Write(p) }

func (s stream) CloseWrite() error {
	if c, ok := s.w.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (stream) LocalAddr() net.Addr              { return nil }
func (stream) RemoteAddr() net.Addr             { return nil }
func (stream) SetDeadline(time.Time) error      { return nil }
func (stream) SetReadDeadline(time.Time) error  { return nil }
func (stream) SetWriteDeadline(time.Time) error { return nil }
