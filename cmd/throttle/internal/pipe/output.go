package pipe

import (
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/throttle/throttle/internal/zerocopy"
)

// An output is standard output with a count of what has reached it.
type output struct {
	file    *os.File
	splice  bool // it is a pipe
	written atomic.Int64
	onWrite func() // called after each write of at least one byte
}

func newOutput(f *os.File) *output {
	info, err := f.Stat()
	return &output{file: f, splice: err == nil && info.Mode()&os.ModeNamedPipe != 0}
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	o.count(int64(n))
	return n, err
}

func (o *output) count(n int64) {
	if n > 0 {
		o.written.Add(n)
		o.onWrite()
	}
}

// ReadFrom moves one grant. Package os has the kernel do that for a file, but not for a pipe.
func (o *output) ReadFrom(r io.Reader) (n int64, err error) {
	if o.splice {
		n = spliceToPipe(o.file, r)
	}
	// If the splice failed, this fails in the same way, and reports it as a write would.
	rest, err := o.file.ReadFrom(r)
	o.count(n + rest)
	return n + rest, err
}

// ZeroCopy implements zerocopy.Forwarder.
func (o *output) ZeroCopy() *zerocopy.Sink { return zerocopy.NewSink(o) }

// SyscallConn and Stat let throttle.WithShaping reach a regular file.
func (o *output) SyscallConn() (syscall.RawConn, error) { return o.file.SyscallConn() }
func (o *output) Stat() (fs.FileInfo, error)            { return o.file.Stat() }
