package throttle

import (
	"cmp"
	"io"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/interrupt"
	"github.com/throttle/throttle/internal/sys"
)

const (
	// maxPlainBuffer is the largest buffer of a copy whose calls have no fixed cost. More would save no CPU.
	maxPlainBuffer = 1 << 20
	// A write that takes slowWrite or longer halves the buffer, because a copy sees that its context has ended only
	// between two buffers.
	slowWrite = 500 * time.Millisecond
)

// A copier is io.Copy with a side in it.
type copier struct {
	side *side
	// dst and src are the bare streams, for what the kernel can move.
	dst io.Writer
	src io.Reader
	// write and read move all else. One of them goes through the side.
	write, read func([]byte) (int, error)
	writeLock   *interrupt.Mutex // to hold while writing to dst, or nil

	from, to traits      // of src and dst
	otherEnd *sys.Shaper // of the stream that is not wrapped, or nil

	buffer   copyBuffer
	callSize int // the size of the side's next call
	// maxBuffer bounds the next buffer at twice the size of recent reads, so that a source with little data holds a
	// small buffer.
	maxBuffer int
	slowBytes int // the size of the last write if that took slowWrite or more, and otherwise zero
	// sourceTiming times the reads if they do not go through the side, since they may have a fixed cost too.
	sourceTiming *timing
}

func (c *copier) run() (total int64, err error) {
	defer c.buffer.release()
	defer c.otherEnd.Release()
	var kernel *zeroCopy
	if !c.from.datagrams() && !c.to.datagrams() && c.alignment() == 0 {
		kernel = findZeroCopy(c)
	}
	for {
		if kernel != nil && kernel.worthwhile() {
			moved, err := kernel.moveReady()
			total += moved
			if err != nil {
				return total, err
			}
			c.maxBuffer = 0 // the source may be idle now
		}
		n, atEnd, err := c.copyOnce()
		total += int64(n)
		if atEnd || err != nil {
			return total, err
		}
	}
}

// bufferSize returns the size that suits the calls to both streams.
func (c *copier) bufferSize() int {
	switch {
	case c.from.datagrams():
		return maxDatagram
	case c.to.datagrams():
		return smallBuffer // a stream that is cut into datagrams keeps the size that io.Copy gives them
	}
	c.side.timing.endRead(true)
	chunk := c.side.chunk()
	plain := fitBuffer(min(chunk, maxPlainBuffer-1) + 1) // a call is timed only if it is more than a chunk
	size := plain
	if c.sourceTiming != nil {
		size = c.sourceTiming.size(plain)
	}
	c.callSize = c.side.timing.size(max(chunk, c.side.leastCall(c.to)))
	if c.callSize > chunk {
		return c.callSize * max(1, size/c.callSize) // a remainder would be one more call, and a small one
	}
	if size == plain && c.slowBytes > 0 {
		return max(smallBuffer, min(size, c.slowBytes/2))
	}
	return size
}

func (c *copier) alignment() int { return max(c.from.align, c.to.align) }

// space returns the buffer for the next read, which is of the given size at most, unless it has to be aligned.
func (c *copier) space(size int) []byte {
	if c.from.datagrams() {
		return c.buffer.exactly(size)
	}
	p := c.buffer.upTo(min(size, max(c.maxBuffer, smallBuffer, c.side.minChunk)))
	if len(p) < c.alignment() {
		return c.buffer.exactly(c.alignment())
	}
	return p[:alignDown(len(p), c.alignment())]
}

// copyOnce makes one read, and writes what that brought.
func (c *copier) copyOnce() (written int, atEnd bool, err error) {
	size := c.bufferSize()
	p := c.space(size)
	var watch stopwatch
	watch.start()
	n, readErr := c.read(p)
	if n < 0 || n > len(p) {
		return 0, false, errBadCount
	}
	read := callsize.Call{Bytes: n, Full: n == alignDown(size, c.alignment()), Busy: watch.lap()}
	if c.sourceTiming != nil {
		c.sourceTiming.restoreOverflow(read, read.Busy)
	}
	if n > 0 {
		ctx := c.side.canceler.Context()
		c.otherEnd.AwaitRoom(ctx)
		c.otherEnd.BeforeWrite(ctx, n)
		c.otherEnd.After(n)
		c.otherEnd.BeginWait()
		written, err = c.write(p[:n])
		c.otherEnd.EndWait()
		if written != n {
			written, err = shortWrite(written, n, err)
		}
	}
	read.Waited = watch.lap()

	c.maxBuffer = c.nextMaxBuffer(n, len(p))
	c.slowBytes = 0
	if read.Waited >= slowWrite {
		c.slowBytes = n
	}
	if c.sourceTiming != nil {
		c.sourceTiming.observe(read)
	}
	if readErr == io.EOF { //nolint:errorlint // as in io.Copy, a wrapped EOF is a failure
		return written, true, err
	}
	return written, false, cmp.Or(err, readErr)
}

// nextMaxBuffer returns maxBuffer after a read of n bytes into a buffer of the given size. It grows after a full read,
// follows a partial one, and starts afresh after a small one.
func (c *copier) nextMaxBuffer(n, size int) int {
	switch full := n >= min(size, c.callSize); {
	case full:
		return max(c.maxBuffer, 2*n)
	case n >= smallBuffer:
		return 2 * n
	}
	return 0
}
