package throttlehttp

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"sync/atomic"

	"github.com/throttle/throttle/internal/sys"
)

// A source records whether a reader failed, so that its errors can be told from the limiter's.
type source struct {
	io.Reader
	failed atomic.Bool
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !isEOF(err) {
		s.failed.Store(true)
	}
	return n, err
}

func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // as in io.Copy, a wrapped EOF is a failure

// A connSource is a source that is still a net.Conn, so that a copy can see whether it carries datagrams.
type connSource struct {
	net.Conn
	src *source
}

func (c connSource) Read(p []byte) (int, error) { return c.src.Read(p) }

// watchSource returns a reader to use in place of r, and a function that tells whether an error came from it.
func watchSource(r io.Reader) (io.Reader, func(error) bool) {
	// A file or a socket must keep its type for sendfile and splice.
	if kernel := sys.FindSource(r); kernel != nil {
		return r, func(err error) bool { return namedIn(err, kernel.Reader) }
	}
	src := &source{Reader: r}
	failed := func(error) bool { return src.failed.Load() }
	if c, ok := r.(net.Conn); ok {
		return connSource{c, src}, failed
	}
	return src, failed
}

// namedIn reports whether err is about the file or socket r. A limiter may fail on a file or socket of its own.
func namedIn(err error, r io.Reader) bool {
	switch r := r.(type) {
	case interface{ Name() string }:
		var e *fs.PathError
		return errors.As(err, &e) && e.Path == r.Name()
	case net.Conn:
		var e *net.OpError
		return errors.As(err, &e) && e.Source == r.LocalAddr()
	}
	return false
}
