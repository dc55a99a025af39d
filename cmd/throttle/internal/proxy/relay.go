package proxy

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/internal/sys"
)

// failTimeout is how long a write to a dead connection may take to fail.
const failTimeout = 500 * time.Millisecond

// A relay copies between a client and its target, in both directions.
type relay struct {
	client, target *end
	upload         *upload     // reads from the client if that is on loopback, and is otherwise nil
	checking       atomic.Bool // a call of resetIfClientIsDead is under way
}

// An end is one of the two connections of a relay.
type end struct {
	conn    *net.TCPConn
	out     *throttle.ThrottledWriter
	copyTo  func(io.ReaderFrom) (int64, error) // copies what it sends, up to the end of that
	written chan struct{}                      // closed when nothing more will be written to it
	bytes   int64                              // written to it; read only after written is closed
	shut    atomic.Bool                        // we have half-closed it
	broken  atomic.Bool                        // a write met its reset, which the kernel reports only once
}

// newEnd returns the end whose socket is c, and which is written through w.
func newEnd(c *net.TCPConn, w io.Writer, write throttle.Limiter, opts []throttle.Option) *end {
	return &end{
		conn: c, out: throttle.NewWriter(w, write, opts...), written: make(chan struct{}),
		copyTo: func(out io.ReaderFrom) (int64, error) { return out.ReadFrom(c) },
	}
}

// resetOnClose makes the peer see a failure when c is closed, also by the death of this process. So it cannot take a cut
// stream for a whole one.
func resetOnClose(c *net.TCPConn) { _ = c.SetLinger(0) }

// flushOnClose undoes resetOnClose, so that the kernel still sends what it holds when c is closed.
func flushOnClose(c *net.TCPConn) { _ = c.SetLinger(-1) }

// run copies until both ends have finished sending or one of them fails. It reports whether both streams were whole.
func (r *relay) run() (whole bool) {
	go r.forwardUp()
	forward(r.client, r.target)
	close(r.client.written)
	<-r.target.written
	for _, e := range []*end{r.client, r.target} {
		if e.shut.Load() {
			flushOnClose(e.conn)
		}
		_ = e.out.Close()
	}
	return r.client.shut.Load() && r.target.shut.Load()
}

// forwardUp copies what the client sends.
func (r *relay) forwardUp() {
	defer close(r.target.written)
	if r.upload != nil {
		r.client.copyTo = func(out io.ReaderFrom) (int64, error) { return out.ReadFrom(r.upload) }
		defer func() { r.upload.finish(r.target.shut.Load(), r.client.shut.Load()) }()
	}
	forward(r.target, r.client)
}

func (r *relay) reset() {
	r.client.reset()
	r.target.reset()
}

// resetUnlessUploaded is reset, except that the kernel goes on sending an upload of which it holds the end.
func (r *relay) resetUnlessUploaded() {
	if r.target.shut.Load() {
		flushOnClose(r.target.conn)
	}
	r.reset()
}

// resetIfClientIsDead tries an empty write to the client. That waits behind a real write for as long as the client does
// not read, so only one call at a time makes it.
func (r *relay) resetIfClientIsDead() {
	if r.checking.Swap(true) {
		return
	}
	defer r.checking.Store(false)
	_, err := r.client.conn.Write(nil)
	// After our own half-close every write fails, and only a reset shows a dead client. The kernel reports that once,
	// so a later read would see a clean end.
	if errno.IsReset(err) || err != nil && !r.client.shut.Load() {
		if r.holdsUpload() {
			r.upload.reportReset()
		}
		r.reset()
	}
}

// forward copies one direction, and passes on how it ended.
func forward(dst, src *end) {
	n, err := src.copyTo(dst.out)
	dst.bytes = n
	switch {
	case err == nil && src.endedCleanly():
		dst.shut.Store(true)
		_ = dst.conn.CloseWrite()
		sys.Drain(dst.conn)
	case err != nil && src.alive() && !dst.alive():
		// What dst sent before it failed may still be waiting for the limit. The other direction delivers that first.
		dst.broken.Store(!errno.IsClosed(err))
	default:
		src.reset()
		sys.Drain(dst.conn)
		dst.reset()
	}
}

// alive tries an empty write. That may have to wait behind a real one, which only a live peer can hold up.
func (e *end) alive() bool {
	result := make(chan error, 1)
	go func() {
		_, err := e.conn.Write(nil)
		result <- err
	}()
	select {
	case err := <-result:
		return err == nil
	case <-time.After(failTimeout):
		return true
	}
}

// endedCleanly reports whether the EOF that was read from e is a true end of the data. The kernel reports a reset only
// once, so if a write got that error, a read gets EOF.
func (e *end) endedCleanly() bool {
	if e.shut.Load() || e.alive() {
		return true
	}
	select {
	case <-e.written:
	case <-time.After(failTimeout): // no write is failing just now
	}
	return !e.broken.Load()
}

func (e *end) reset() { _ = e.out.Close() }
