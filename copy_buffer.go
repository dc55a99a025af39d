package throttle

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// smallBuffer is the least size of a buffer, and that of io.Copy's.
	smallBuffer = 32 << 10
	bufferSizes = 10 // doubling from smallBuffer, up to 16 MiB
	// bufferAllowance is the most that all the large buffers of a process hold. A source can fall silent just after it
	// filled a buffer, and then pins the next.
	bufferAllowance = 32 << 20
)

var (
	bufferPools [bufferSizes]sync.Pool
	bufferBytes atomic.Int64
)

// A copyBuffer belongs to one copy, and comes from a pool. The zero value is ready for use.
type copyBuffer struct {
	p    *[]byte
	step int    // the length is smallBuffer << step
	own  []byte // of exactly
}

// fitBuffer returns the size of the buffer for n bytes, which is less than n only for the largest.
func fitBuffer(n int) int { return smallBuffer << stepFor(n) }

func stepFor(n int) int { return min(bits.Len(uint(max(0, n-1)/smallBuffer)), bufferSizes-1) }

// upTo returns the space for a read of n bytes. It is shorter beyond the largest size, and while the allowance is used
// up.
func (b *copyBuffer) upTo(n int) []byte {
	if step := stepFor(n); b.p == nil || step != b.step {
		b.release()
		if step > 0 && !borrow(smallBuffer<<step) {
			step = 0
		}
		b.step = step
		if b.p, _ = bufferPools[step].Get().(*[]byte); b.p == nil {
			p := make([]byte, smallBuffer<<step)
			b.p = &p
		}
	}
	return (*b.p)[:min(n, len(*b.p))]
}

// borrow takes size bytes of the allowance, and reports false if too little is left.
func borrow(size int64) bool {
	total := bufferBytes.Add(size)
	if total > bufferAllowance {
		bufferBytes.Add(-size)
	}
	return total <= bufferAllowance
}

// exactly is upTo for a read that must not be cut short, and so ignores the allowance.
func (b *copyBuffer) exactly(n int) []byte {
	if len(b.own) != n {
		b.own = make([]byte, n)
	}
	return b.own
}

// release gives the space back.
func (b *copyBuffer) release() {
	if b.p == nil {
		return
	}
	if b.step > 0 {
		bufferBytes.Add(-int64(len(*b.p)))
	}
	bufferPools[b.step].Put(b.p)
	b.p = nil
}
