package throttlehttp

import (
	"context"
	"io"

	"github.com/throttle/throttle"
)

type readCloser struct {
	io.Reader
	io.Closer
}

type limitedReader interface {
	io.ReadCloser
	io.WriterTo
}

// A limitedBody ends only where its source does. A limiter that asks a server may itself fail with io.EOF.
type limitedBody struct {
	limitedReader
	src *source
}

// limitBody returns body limited by lim until ctx ends, or body itself if there is nothing to limit.
func limitBody(ctx context.Context, body io.ReadCloser, lim throttle.Limiter) io.ReadCloser {
	if lim == nil || !hasBody(body) {
		return body
	}
	src := &source{Reader: body}
	return limitedBody{throttle.NewReader(readCloser{src, body}, lim, throttle.WithContext(ctx)), src}
}

func (b limitedBody) Read(p []byte) (int, error) {
	n, err := b.limitedReader.Read(p)
	if isEOF(err) && !b.src.ended.Load() {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b limitedBody) WriteTo(w io.Writer) (int64, error) {
	n, err := b.limitedReader.WriteTo(w)
	if err == nil && !b.src.ended.Load() {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
