// Package buffer pools the buffers of copies, and bounds the memory of the large ones.
package buffer

import (
	"sync"
	"sync/atomic"
)

const (
	// Small is the least size of a buffer, and that of io.Copy's.
	Small = 32 << 10
	sizes = 10 // doubling from Small, up to 16 MiB
	// allowance is the most that all the large buffers of a process hold. A source can fall silent just after it
	// filled a buffer, and then pins the next.
	allowance = 32 << 20
)

var (
	pools [sizes]sync.Pool
	lent  atomic.Int64
)

// A Buffer belongs to one copy. The zero value is ready for use.
type Buffer struct {
	p    *[]byte
	step int    // the length is Small << step
	own  []byte // of Exactly
}

// Fit returns the size of the buffer for n bytes, which is less than n only for the largest.
func Fit(n int) int { return Small << stepFor(n) }

func stepFor(n int) (step int) {
	for step+1 < sizes && Small<<step < n {
		step++
	}
	return step
}

// UpTo returns the space for a read of n bytes. It is shorter beyond the largest size, and while the allowance is used
// up.
func (b *Buffer) UpTo(n int) []byte {
	if step := stepFor(n); b.p == nil || step != b.step {
		b.Release()
		if step > 0 && !borrow(Small<<step) {
			step = 0
		}
		b.fill(step)
	}
	return (*b.p)[:min(n, len(*b.p))]
}

// borrow takes size bytes of the allowance, and reports false if too little is left.
func borrow(size int64) bool {
	total := lent.Add(size)
	if total > allowance {
		lent.Add(-size)
	}
	return total <= allowance
}

// Exactly is UpTo for a read that must not be cut short, and so ignores the allowance.
func (b *Buffer) Exactly(n int) []byte {
	if len(b.own) != n {
		b.own = make([]byte, n)
	}
	return b.own
}

func (b *Buffer) fill(step int) {
	b.step = step
	b.p, _ = pools[step].Get().(*[]byte)
	if b.p == nil {
		p := make([]byte, Small<<step)
		b.p = &p
	}
}

// Release gives the space back.
func (b *Buffer) Release() {
	if b.p == nil {
		return
	}
	if b.step > 0 {
		lent.Add(-int64(len(*b.p)))
	}
	pools[b.step].Put(b.p)
	b.p = nil
}
