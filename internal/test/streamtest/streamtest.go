// Package streamtest holds the streams and limiters that the tests of the wrappers and the scenarios share.
package streamtest

import (
	"bytes"
	"context"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/sys"
	"github.com/throttle/throttle/internal/test/testkit"
)

// OpenFile returns a new file that holds data, and closes with the test.
func OpenFile(t *testing.T, data []byte) *os.File {
	f := testkit.Must(os.OpenFile(testkit.File(t, data), os.O_RDWR, 0))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// A Kernel is a destination that counts what it is handed in the form that sendfile and splice need.
type Kernel struct {
	bytes.Buffer
	Handed int64
}

// ZeroCopy implements sys.Forwarder.
func (k *Kernel) ZeroCopy() *sys.Sink { return sys.NewSink(k) }

// ReadFrom implements io.ReaderFrom.
func (k *Kernel) ReadFrom(r io.Reader) (int64, error) {
	n, err := k.Buffer.ReadFrom(r)
	if lr, ok := r.(*io.LimitedReader); ok {
		if _, ok := lr.R.(syscall.Conn); ok {
			k.Handed += n
		}
	}
	return n, err
}

// Copiers are the ways to copy under a limit.
var Copiers = map[string]func(io.Writer, io.Reader, throttle.Limiter) (int64, error){
	"reader": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
		return io.Copy(w, throttle.NewReader(r, lim))
	},
	"writer": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
		return io.Copy(throttle.NewWriter(w, lim), r)
	},
	"Read": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
		return io.Copy(w, struct{ io.Reader }{throttle.NewReader(r, lim)})
	},
	"Write": func(w io.Writer, r io.Reader, lim throttle.Limiter) (int64, error) {
		return io.Copy(struct{ io.Writer }{throttle.NewWriter(w, lim)}, r)
	},
}

// A Custom limiter is one that a user might write: it knows nothing of this module's contexts.
type Custom struct {
	throttle.Limiter
	TakeFunc func(ctx context.Context, n int) (int, error)
}

// Take implements throttle.Limiter.
func (c Custom) Take(ctx context.Context, n int) (int, error) { return c.TakeFunc(ctx, n) }
