package pipe

import (
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/stdio"
	"github.com/throttle/throttle/internal/sys"
)

// callSize is the most that one call moves. It fits the processor's cache, and lets the count follow a slow reader.
const callSize = 256 * throttle.KiB

// An output is standard output with a count of what has reached it.
type output struct {
	file    stdio.File
	regular bool
	buffer  []byte // of ReadFrom
	onWrite func() // called after each write of at least one byte

	written atomic.Int64
	ended   atomic.Bool // the copy has
	mu      sync.Mutex
	read    int64 // the last result of delivered
}

func newOutput(f *os.File) *output {
	return &output{file: stdio.File{File: f}, regular: stdio.IsRegular(f)}
}

func (o *output) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		part := p[written:min(len(p), written+callSize)]
		n := writeNow(o.file.File, part)
		if n == 0 {
			n, err = o.file.Write(part)
		}
		written += n
		o.count(int64(n))
	}
	return written, err
}

func (o *output) count(n int64) {
	if n > 0 {
		o.written.Add(n)
		o.onWrite()
	}
}

// delivered returns the count to show. While the copy runs, that leaves out what waits in a pipe for its reader.
func (o *output) delivered() int64 {
	written := o.written.Load()
	if !o.ended.Load() {
		written -= unreadInPipe(o.file.File)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.read = max(o.read, written) // the pipe may hold a part of a write that has yet to be counted
	return o.read
}

// ReadFrom moves one grant out of a regular file. Only another regular file gets it without a copy. A pipe or a socket
// would hold the file's own pages, whose bytes change if the file is written before the reader has caught up.
func (o *output) ReadFrom(r io.Reader) (int64, error) {
	if o.regular {
		n, err := o.file.ReadFrom(r)
		o.count(n)
		return n, err
	}
	if o.buffer == nil {
		o.buffer = make([]byte, callSize)
		widenPipe(o.file.File)
	}
	if grant, ok := r.(*io.LimitedReader); ok {
		if f, ok := grant.R.(*os.File); ok {
			grant.R = quickFile{f}
		}
	}
	return io.CopyBuffer(struct{ io.Writer }{o}, r, o.buffer)
}

// A quickFile reads what is in the page cache with readNow.
type quickFile struct{ file *os.File }

func (q quickFile) Read(p []byte) (int, error) {
	if n := readNow(q.file, p); n > 0 {
		return n, nil
	}
	return q.file.Read(p)
}

// ZeroCopy implements sys.Forwarder.
func (o *output) ZeroCopy() *sys.Sink { return sys.NewSink(o) }

// SyscallConn and Stat let throttle.WithShaping reach a regular file.
func (o *output) SyscallConn() (syscall.RawConn, error) { return o.file.SyscallConn() }
func (o *output) Stat() (fs.FileInfo, error)            { return o.file.Stat() }
