package proxy

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/internal/shape"
)

// failTimeout is how long a write to a dead connection may take to fail.
const failTimeout = 500 * time.Millisecond

// A relay copies between a client and its target, in both directions.
type relay struct {
	client, target *end
	upload         *upload     // reads from the client if that is a program, and is otherwise nil
	checking       atomic.Bool // a call of resetIfClientIsDead is under way
}

// An end is one of the two connections of a relay.
type end struct {
	conn    *net.TCPConn
	out     *throttle.ThrottledWriter
	written chan struct{} // closed when nothing more will be written to it
	bytes   int64         // written to it; read only after written is closed
	shut    atomic.Bool   // we have half-closed it
	broken  atomic.Bool   // a write met its reset, which the kernel reports only once
}

func newEnd(c *net.TCPConn, write throttle.Limiter, opts []throttle.Option) *end {
	resetOnClose(c)
	return &end{conn: c, out: throttle.NewWriter(c, write, opts...), written: make(chan struct{})}
}

// resetOnClose makes the peer see a failure when c is closed, also by the death of this process. So it cannot take a cut
// stream for a whole one.
func resetOnClose(c *net.TCPConn) { _ = c.SetLinger(0) }

// flushOnClose undoes resetOnClose, so that the kernel still sends what it holds when c is closed.
func flushOnClose(c *net.TCPConn) { _ = c.SetLinger(-1) }

// run sends early to the target, and then copies until both have finished sending or one of them fails. It reports
// whether both streams were whole.
func (r *relay) run(early []byte) (whole bool) {
	go func() {
		if len(early) > 0 {
			n, err := r.target.out.Write(early)
			r.target.bytes = int64(n)
			if err != nil {
				r.reset()
			}
		}
		r.forwardUp()
	}()
	forward(r.client, r.target, r.target.conn)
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
	if r.upload == nil {
		forward(r.target, r.client, r.client.conn)
		return
	}
	forward(r.target, r.client, r.upload)
	// A target that has closed often misses a few last bytes, such as the close_notify of TLS.
	goodbye := r.client.shut.Load() && r.upload.lastRead.Load() < segmentSize
	r.upload.finish(r.target.shut.Load(), goodbye)
	r.upload.client.sent.Store(true)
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
		r.reset()
	}
}

// forward copies one direction from in, which reads src, and passes on how it ended.
func forward(dst, src *end, in io.Reader) {
	n, err := dst.out.ReadFrom(in)
	dst.bytes += n
	switch {
	case err == nil && src.endedCleanly():
		dst.shut.Store(true)
		_ = dst.conn.CloseWrite()
		shape.Drain(dst.conn)
	case err != nil && src.alive() && !dst.alive():
		// What dst sent before it failed may still be waiting for the limit. The other direction delivers that first.
		dst.broken.Store(!errno.IsClosed(err))
	default:
		src.reset()
		shape.Drain(dst.conn)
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
