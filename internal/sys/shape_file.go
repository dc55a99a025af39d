package sys

import (
	"time"

	"github.com/throttle/throttle/internal/facts"
)

const (
	writebackEvery = 100 * time.Millisecond
	// pageSize is the least that is worth writing back. The disk would see the same page again and again.
	pageSize = 4096
)

// A writeback has the kernel start to write a file's dirty pages, which it would otherwise keep for half a minute.
type writeback struct {
	start func()
	dirty int64
}

func (*writeback) interval() time.Duration { return writebackEvery }

func (w *writeback) adjust(limit int64, recent traffic) bool {
	w.dirty += recent.bytes
	if limit != facts.Unlimited && w.dirty >= pageSize {
		w.start()
		w.dirty = 0
	}
	return limit != facts.Unlimited
}
