package throttlehttp

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
	"github.com/throttle/throttle/internal/sys"
)

// A responseWriter limits a response, and records whether the limit cut it.
type responseWriter struct {
	http.ResponseWriter
	in    *bareBody // nil if the request has no limited body
	out   *throttle.ThrottledWriter
	sink  sink             // what out writes to
	limit throttle.Limiter // of out; never nil

	cut      atomic.Pointer[error] // why the limit kept back a part of the body
	status   atomic.Int64          // the final status, if WriteHeader or Flush set one
	hijacked atomic.Bool
}

func (w *responseWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.status.CompareAndSwap(0, int64(status))
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	if err := w.cutErr(); err != nil {
		return 0, err
	}
	failures := w.sink.failures.Load()
	n, err := w.out.Write(p)
	if n < len(p) && w.sink.failures.Load() == failures {
		w.setCut(err)
	}
	return n, err
}

func (w *responseWriter) ReadFrom(r io.Reader) (int64, error) {
	if err := w.cutErr(); err != nil {
		return 0, err
	}
	failures := w.sink.failures.Load()
	r, fromSource := watchSource(r)
	n, err := w.out.ReadFrom(r)
	if err != nil && w.sink.failures.Load() == failures && !fromSource(err) {
		w.setCut(err)
	}
	return n, err
}

// ZeroCopy implements sys.Forwarder. It takes a chunk at a time, as a wrapper of package throttle does.
func (w *responseWriter) ZeroCopy() *sys.Sink {
	inner := w.sink.ZeroCopy()
	if inner == nil {
		return nil
	}
	return &sys.Sink{ReaderFrom: w, Most: func() int { return min(w.limit.Chunk(), inner.Most()) }}
}

func (w *responseWriter) setCut(err error) { w.cut.Store(&err) }

// cutErr makes a cut final. Otherwise a handler that ignores errors would send a body with a gap in it.
func (w *responseWriter) cutErr() error {
	if err := w.cut.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
func (w *responseWriter) Flush()                      { _ = w.FlushError() }

func (w *responseWriter) FlushError() error {
	if err := w.cutErr(); err != nil {
		return err
	}
	err := w.control().Flush()
	if err == nil {
		w.status.CompareAndSwap(0, http.StatusOK)
	}
	return err
}

func (w *responseWriter) control() *http.ResponseController {
	return http.NewResponseController(w.ResponseWriter)
}

func (w *responseWriter) SetReadDeadline(t time.Time) error {
	if err := w.control().SetReadDeadline(t); err != nil || w.in == nil {
		return err
	}
	w.in.Reads.SetDeadline(t)
	return nil
}

func (w *responseWriter) SetWriteDeadline(t time.Time) error {
	if err := w.control().SetWriteDeadline(t); err != nil {
		return err
	}
	w.sink.Writes.SetDeadline(t)
	return nil
}

// A sink counts the failures of the server's writer, so that they can be told from the limiter's.
type sink struct {
	facts.Body
	w        io.Writer
	used     atomic.Bool
	failures atomic.Int64
}

func (s *sink) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	s.record(err != nil || n != len(p))
	return n, err
}

// ZeroCopy implements sys.Forwarder, and so decides whether ReadFrom is called.
func (s *sink) ZeroCopy() *sys.Sink {
	if direct := sys.Through(s, s.w); direct != nil {
		return direct
	}
	outer, ok := s.w.(forwardingWriter)
	if !ok {
		return nil
	}
	inner := sinkBehind(outer)
	if inner == nil {
		return nil
	}
	// The ReadFrom of a compressor may end its stream, so it must not be called for each grant. Middleware that changes
	// the body removes Content-Length by the first write, and without that header the server uses no sendfile anyway.
	return &sys.Sink{ReaderFrom: s, Most: func() int {
		if !s.used.Load() || outer.Header().Get("Content-Length") == "" {
			return 0
		}
		return inner.Most()
	}}
}

// A forwardingWriter is the writer of middleware that may pass ReadFrom on.
type forwardingWriter interface {
	http.ResponseWriter
	io.ReaderFrom
	Unwrap() http.ResponseWriter
}

// sinkBehind returns the first Sink below w, or nil if a writer on the way cannot pass ReadFrom on.
func sinkBehind(w forwardingWriter) *sys.Sink {
	inner := w.Unwrap()
	if s := sys.FindSink(inner); s != nil {
		return s
	}
	if next, ok := inner.(forwardingWriter); ok {
		return sinkBehind(next)
	}
	return nil
}

func (s *sink) ReadFrom(r io.Reader) (int64, error) {
	n, err := s.w.(io.ReaderFrom).ReadFrom(r)
	s.record(err != nil)
	return n, err
}

func (s *sink) record(failed bool) {
	s.used.Store(true)
	if failed {
		s.failures.Add(1)
	}
}
