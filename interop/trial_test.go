package interop

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// patience ends a call that would otherwise hang. No passing run waits for it.
const patience = 20 * time.Second

// A trial is one run of a use. Its methods wrap a stream if there is a limiter, and otherwise return it as it is.
type trial struct {
	*testing.T
	data []byte
	lim  throttle.Limiter // nil in the bare run
	seen []string
}

func (t *trial) reader(r io.Reader) io.Reader {
	if t.lim == nil {
		return r
	}
	return throttle.NewReader(r, t.lim)
}

func (t *trial) writer(w io.Writer) io.Writer {
	if t.lim == nil {
		return w
	}
	return throttle.NewWriter(w, t.lim)
}

func (t *trial) conn(c net.Conn) net.Conn {
	if t.lim == nil {
		return c
	}
	return throttle.NewConn(c, t.lim, t.lim)
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (t *trial) dialer(dial dialFunc) dialFunc {
	if t.lim == nil {
		return dial
	}
	return throttle.NewDialFunc(dial, func(net.Conn) (read, write throttle.Limiter) { return t.lim, t.lim })
}

// dial connects to a socket that the test has opened.
func (t *trial) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return t.dialer(new(net.Dialer).DialContext)(ctx, network, address)
}

// open opens a file until the test ends.
func (t *trial) open(path string, flag int) *os.File {
	f := testkit.Must(os.OpenFile(path, flag, 0))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// source returns a regular file that holds the trial's data.
func (t *trial) source() *os.File { return t.open(testkit.File(t, t.data), os.O_RDONLY) }

// note records a fact that both runs must share.
func (t *trial) note(what, fact string) { t.seen = append(t.seen, what+": "+fact) }

// noteErr records the kind of an error.
func (t *trial) noteErr(what string, err error) { t.note(what, kind(err)) }

// noteCount records the result of a call that returns a count.
func (t *trial) noteCount(what string, n int64, err error) {
	t.note(what, fmt.Sprintf("%d, %s", n, kind(err)))
}

// noteBytes records what a read brought.
func (t *trial) noteBytes(what string, p []byte, err error) {
	t.note(what, fmt.Sprintf("%d bytes with CRC %08x, %s", len(p), crc32.ChecksumIEEE(p), kind(err)))
}

func (t *trial) write(what string, w io.Writer, p []byte) {
	n, err := w.Write(p)
	t.noteCount(what, int64(n), err)
}

func (t *trial) copy(what string, w io.Writer, r io.Reader) {
	n, err := io.Copy(w, r)
	t.noteCount(what, n, err)
}

// read records one call of Read.
func (t *trial) read(what string, r io.Reader, size int) {
	p := make([]byte, size)
	n, err := r.Read(p)
	t.noteBytes(what, p[:n], err)
}

func (t *trial) readFull(what string, r io.Reader, size int) {
	p := make([]byte, size)
	n, err := io.ReadFull(r, p)
	t.noteBytes(what, p[:n], err)
}

func (t *trial) readAll(what string, r io.Reader) {
	p, err := io.ReadAll(r)
	t.noteBytes(what, p, err)
}

// meanwhile runs the other side in a goroutine. The result waits for it and then adds its records, so that their order
// does not depend on timing.
func (t *trial) meanwhile(run func(other *trial)) (wait func()) {
	other, done := &trial{T: t.T, data: t.data, lim: t.lim}, make(chan struct{})
	go func() {
		defer close(done)
		run(other)
	}()
	return func() {
		<-done
		t.seen = append(t.seen, other.seen...)
	}
}

// kind describes an error by what callers test for. Its text would name ports and paths, which differ between runs.
func kind(err error) string {
	var errno syscall.Errno
	switch {
	case err == nil:
		return "no error"
	case err == io.EOF: //nolint:errorlint // callers compare with ==, so a wrapped EOF is a different result
		return "EOF"
	case errors.Is(err, os.ErrDeadlineExceeded):
		netErr, ok := err.(net.Error) //nolint:errorlint // net/http and crypto/tls assert the type in this way
		return fmt.Sprint("deadline exceeded, Timeout ", ok && netErr.Timeout())
	case errors.Is(err, net.ErrClosed):
		return "closed"
	case errors.Is(err, net.ErrWriteToConnected):
		return "already connected"
	case errors.As(err, &errno):
		return errno.Error()
	}
	return "error: " + err.Error()
}
