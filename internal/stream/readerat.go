package stream

import (
	"io"

	"github.com/throttle/throttle/internal/facts"
)

// A ReaderAt is a Reader for a source that is read at offsets.
type ReaderAt struct {
	flow
	src io.ReaderAt
}

// Init prepares r to read src under lim.
func (r *ReaderAt) Init(src io.ReaderAt, lim facts.Limiter, s Settings) {
	r.src = src
	initFlow(&r.flow, reading, src, lim, s)
}

// ReadAt implements io.ReaderAt.
func (r *ReaderAt) ReadAt(p []byte, off int64) (total int, err error) {
	readAt := func(part []byte) (int, error) {
		n, err := r.src.ReadAt(part, off+int64(total))
		if err == nil && n < len(part) {
			err = io.ErrUnexpectedEOF
		}
		return n, err
	}
	for {
		n, watch, err := r.readPart(readAt, p[total:], traits{})
		if watch.running() {
			r.timing.observe(watch.call)
		}
		total += n
		if total == len(p) || err != nil {
			return total, err
		}
	}
}

// Close ends the waits, and closes the source if it can be closed.
func (r *ReaderAt) Close() error { return closeFlow(&r.flow, r.src) }
