package local

import (
	"encoding/binary"
	"iter"
	"strings"
	"time"
	"unicode"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
)

// A record that is older than expiry is that of a member which has died or is stopped.
const expiry = 500 * time.Millisecond

// fresh reports whether a record that was written at the given time counts. One from the future is from before the
// clock was set back.
func fresh(written int64, now time.Time) bool {
	if written > now.UnixNano() { // this process may have been stopped since it read the clock
		now = clock.Now()
	}
	return written != 0 && time.Duration(now.UnixNano()-written).Abs() <= expiry
}

// inUse yields the records of the members that are in use.
func (f *file) inUse(now time.Time) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for i := range f.records {
			if r := &f.records[i]; fresh(r.written.Load(), now) && r.configured.Load() > 0 && !yield(r) {
				return
			}
		}
	}
}

// A census is what the records that are in use add up to.
type census struct {
	lowest throttle.Rate // of the configured rates; zero if no member is in use
	// These leave out the record of the member that counts.
	others     int
	busyWeight int64
}

// count reads every record once. own may be nil.
func (f *file) count(now time.Time, own *record) (c census) {
	for r := range f.inUse(now) {
		if configured := throttle.Rate(r.configured.Load()); configured > 0 && (c.lowest == 0 || configured < c.lowest) {
			c.lowest = configured
		}
		if r != own {
			c.others++
			if r.busy.Load() == 1 {
				c.busyWeight += min(max(0, r.weight.Load()), maxWeight)
			}
		}
	}
	return c
}

// total returns the rate of all members together, or zero if none is stored and no member is in use.
func (f *file) total(c census) (rate throttle.Rate, overridden bool) {
	if stored := f.override.Load(); stored > 0 {
		return throttle.Rate(stored), true
	}
	return c.lowest, false
}

// A claim is a member's hold on a record. It lasts for as long as the record has the time that the member wrote.
type claim struct {
	record  *record
	written int64
}

// renew keeps the record or, if another member has taken it, finds a new one. If all are taken, record is nil.
func (c *claim) renew(f *file, now time.Time) {
	last := c.written
	c.written = now.UnixNano()
	if c.record != nil && c.record.written.CompareAndSwap(last, c.written) {
		return
	}
	for i := range f.records {
		c.record = &f.records[i]
		if written := c.record.written.Load(); !fresh(written, now) && c.record.written.CompareAndSwap(written, c.written) {
			return
		}
	}
	c.record = nil
}

// release frees the record, unless another member has taken it while this one was stopped.
func (c *claim) release() {
	if c.record != nil && c.record.written.Load() == c.written {
		c.record.configured.Store(0) // so that it does not count for the next owner, before that has written its own
		c.record.written.CompareAndSwap(c.written, 0)
	}
	c.record = nil
}

func (r *record) setName(name string) {
	var padded [maxName]byte
	copy(padded[:], name)
	for i := range r.name {
		r.name[i].Store(binary.LittleEndian.Uint64(padded[8*i:]))
	}
}

// member returns the record as Inspect shows it. Another process wrote the name, so it may hold anything.
func (r *record) member() Member {
	var name []byte
	for i := range r.name {
		name = binary.LittleEndian.AppendUint64(name, r.name[i].Load())
	}
	printable := func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return unicode.ReplacementChar
	}
	return Member{
		Name: strings.Map(printable, strings.TrimRight(string(name), "\x00")),
		PID:  int(r.process.Load()), Weight: int(r.weight.Load()),
		Rate: throttle.Rate(r.rate.Load()), Bytes: r.bytes.Load(),
	}
}
