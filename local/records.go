package local

import (
	"encoding/binary"
	"iter"
	"strings"
	"time"
	"unicode"

	"github.com/throttle/throttle"
)

const (
	// A record that is older than expiry is that of a member which has died or is stopped.
	expiry = 500 * time.Millisecond
	// off is the configured rate of a member that asks for no limit. One with throttle.Unlimited asks for nothing.
	off throttle.Rate = 1 << 62
)

// fresh reports whether a record that was written at the given time counts. One from the future is from before the
// clock was set back.
func fresh(written int64, now time.Time) bool {
	if written > now.UnixNano() { // this process may have been stopped since it read the clock
		now = time.Now()
	}
	return written != 0 && time.Duration(now.UnixNano()-written).Abs() <= expiry
}

// fresh yields the records that count. Those of idle members have no configured rate.
func (f *file) fresh(now time.Time) iter.Seq2[*record, throttle.Rate] {
	return func(yield func(*record, throttle.Rate) bool) {
		for i := range f.records {
			if r := &f.records[i]; fresh(r.written.Load(), now) && !yield(r, throttle.Rate(r.configured.Load())) {
				return
			}
		}
	}
}

// A census is what the records that are in use add up to.
type census struct {
	lowest throttle.Rate // of the configured rates; Unlimited if no member in use has one
	// These leave out the record of the member that counts.
	others     int
	busyWeight int64
}

// count reads every record once. own may be nil.
func (f *file) count(now time.Time, own *record) (c census) {
	c.lowest = throttle.Unlimited
	for r, configured := range f.fresh(now) {
		if configured <= 0 {
			continue
		}
		c.lowest = min(c.lowest, configured)
		if r != own {
			c.others++
			if r.busy.Load() == 1 {
				c.busyWeight += min(max(0, r.weight.Load()), maxWeight)
			}
		}
	}
	return c
}

// total returns the rate of all members together, given the lowest configured one. If there is none, the rate that the
// bucket last had stays, so that a limit does not end with the member that brought it.
func (f *file) total(lowest throttle.Rate) (rate throttle.Rate, overridden bool) {
	stored, last := f.override.Load(), f.bucket.rate.Load()
	switch {
	case stored > 0:
		return throttle.Rate(stored), true
	case lowest == throttle.Unlimited && last > 0 && last < uncounted:
		return throttle.Rate(last), false
	case lowest == off:
		return throttle.Unlimited, false
	}
	return lowest, false
}

// inherit gives f the settings of the file that it replaces, where it has none of its own.
func (f *file) inherit(old *file) {
	f.override.CompareAndSwap(0, old.override.Load())
	f.paused.CompareAndSwap(0, old.paused.Load())
	if rate := f.bucket.rate.Load(); rate == 0 || rate == uncounted {
		f.bucket.setRate(rate, old.bucket.rate.Load())
	}
}

// A claim is a member's hold on a record. It lasts for as long as the record has the time that the member wrote.
type claim struct {
	record  *record
	written int64
}

// renew keeps the record or, if another member has taken it, finds a new one. If all are taken, it takes one that is idle
// or has a higher rate than configured, so that the lowest rate is always in the file. Failing that, record is nil.
func (c *claim) renew(f *file, now time.Time, configured throttle.Rate) {
	last := c.written
	c.written = now.UnixNano()
	if c.record != nil && c.record.written.CompareAndSwap(last, c.written) {
		return
	}
	for _, evicting := range []bool{false, true} {
		for i := range f.records {
			c.record = &f.records[i]
			written, its := c.record.written.Load(), throttle.Rate(c.record.configured.Load())
			yields := evicting && configured > 0 && (its == 0 || its > configured)
			if (yields || !fresh(written, now)) && c.record.written.CompareAndSwap(written, c.written) {
				return
			}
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

// pack returns the first eight bytes of text as a word, with the first byte lowest.
func pack(text string) uint64 {
	var padded [8]byte
	copy(padded[:], text)
	return binary.LittleEndian.Uint64(padded[:])
}

// unpack returns the text in words. Another process wrote them, so they may hold anything.
func unpack(words ...uint64) string {
	var text []byte
	for _, word := range words {
		text = binary.LittleEndian.AppendUint64(text, word)
	}
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return unicode.ReplacementChar
	}, strings.TrimRight(string(text), "\x00"))
}

func (r *record) setName(name string) {
	for i := range r.name {
		r.name[i].Store(pack(name[min(8*i, len(name)):]))
	}
}

// member returns the record as Inspect shows it.
func (r *record) member(idle bool) Member {
	var name [len(r.name)]uint64
	for i := range name {
		name[i] = r.name[i].Load()
	}
	m := Member{Name: unpack(name[:]...), PID: int(r.process.Load()), Weight: int(r.weight.Load()), Bytes: r.bytes.Load()}
	if idle {
		m.State = unpack(uint64(r.rate.Load()))
	} else {
		m.Rate = throttle.Rate(r.rate.Load())
	}
	return m
}
