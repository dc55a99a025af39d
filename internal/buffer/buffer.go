// Package buffer sizes the buffer of a copy: large while the source keeps filling it, and small otherwise.
package buffer

import (
	"sync"
	"sync/atomic"
)

const (
	// Small is the least size of a buffer, and that of io.Copy's.
	Small = 32 << 10
	sizes = 6 // doubling from Small, up to 1 MiB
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
	step int // the length is Small << step
}

// Next returns the space for a read, given how much the last one brought and how much is worth reading at once.
func (b *Buffer) Next(last, chunk int) []byte {
	step := 0
	for step+1 < sizes && Small<<step <= last && Small<<step < chunk {
		step++
	}
	if b.p != nil && step == b.step {
		return *b.p
	}
	b.Release()
	if size := int64(Small << step); step > 0 && lent.Add(size) > allowance {
		lent.Add(-size)
		step = 0
	}
	b.step = step
	if b.p, _ = pools[step].Get().(*[]byte); b.p == nil {
		p := make([]byte, Small<<step)
		b.p = &p
	}
	return *b.p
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
