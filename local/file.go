package local

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/throttle/throttle/internal/statefile"
)

// format is stored data: a change to the types in this file needs a new version. docs/local.md describes it.
var format = statefile.Format[file]{Name: "throttle share", Version: 1, Check: (*file).check}

const maxRecords = 1024

type file struct {
	override atomic.Int64 // the rate that SetRate stored, or zero
	paused   atomic.Int64 // 0 or 1
	bucket   sharedBucket
	unused   [4]atomic.Int64 // zero; it makes each record begin at a cache line
	records  [maxRecords]record
}

// A sharedBucket is the token bucket of all members. Its counters wrap around, so only their differences have a meaning.
type sharedBucket struct {
	rate             atomic.Int64
	earnedAt         atomic.Int64 // in Unix nanoseconds
	earned, reserved atomic.Int64
	cuts             atomic.Int64 // how often the rate has fallen, which cancels every lease that is not earned yet
	virtualTime      atomic.Int64 // in bytes for each unit of weight, times virtualByte
}

// A record describes a member. Its owner rewrites all of it each time, so a write by a former owner that
// was stopped half-way does no lasting harm.
type record struct {
	written    atomic.Int64 // in Unix nanoseconds; zero if the record is free
	process    atomic.Int64
	weight     atomic.Int64
	configured atomic.Int64 // zero while it is idle
	busy       atomic.Int64 // 1 if it has had to wait since the record was last written
	bytes      atomic.Int64
	rate       atomic.Int64 // while it is idle, the text of its state
	unused     atomic.Int64
	name       [maxName / 8]atomic.Uint64 // UTF-8 with the first byte lowest, padded with zeros
}

func (f *file) check() error {
	if !within(&f.override, math.MaxInt64) || !within(&f.paused, 1) || !within(&f.bucket.rate, uncounted) {
		return errors.New("its settings are out of range")
	}
	for i := range f.unused {
		if !within(&f.unused[i], 0) {
			return errors.New("an unused word is set")
		}
	}
	for i := range f.records {
		if !f.records[i].valid() {
			return fmt.Errorf("record %d is out of range", i)
		}
	}
	return nil
}

func (r *record) valid() bool {
	return within(&r.process, math.MaxUint32) && within(&r.weight, maxWeight) && within(&r.configured, math.MaxInt64) &&
		within(&r.busy, 1) && within(&r.unused, 0)
}

func within(word *atomic.Int64, most int64) bool {
	n := word.Load()
	return n >= 0 && n <= most
}
