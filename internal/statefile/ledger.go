package statefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync/atomic"
	"time"
)

// LedgerFormat is stored data: a change to Ledger needs a new version.
var LedgerFormat = Format[Ledger]{Name: "throttle quota", Version: 1, Check: (*Ledger).Check}

const (
	countBits  = 50
	valueBits  = countBits + 3
	numPeriods = 1 << (valueBits - countBits)

	// MaxCount is the most bytes that can be counted, a little above a petabyte.
	MaxCount = 1<<countBits - 1
)

// A word is a value with a checksum in its highest bits. A word of zeros is not valid, so a file that was wiped does not
// pass for a new quota.
type word struct{ bits atomic.Uint64 }

func seal(value int64) uint64 {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], uint64(value))
	return uint64(crc32.ChecksumIEEE(b[:]))<<valueBits | uint64(value)
}

func (w *word) load() int64              { return int64(w.bits.Load() & (1<<valueBits - 1)) }
func (w *word) store(value int64)        { w.bits.Store(seal(value)) }
func (w *word) swap(from, to int64) bool { return w.bits.CompareAndSwap(seal(from), seal(to)) }

func (w *word) valid() bool {
	bits := w.bits.Load()
	return bits == seal(int64(bits&(1<<valueBits-1)))
}

func (w *word) time() time.Time { return time.Unix(w.load(), 0) }

// raise makes w the later of itself and t.
func (w *word) raise(t time.Time) {
	for w.valid() {
		if old := w.load(); t.Unix() <= old || w.swap(old, t.Unix()) {
			return
		}
	}
}

// A Ledger is the content of the file in which package quota counts bytes. docs/quota.md describes its format.
//
// Any number of processes change it at once, with no lock. The count and the number of its period share one word, so a
// reset is one atomic step. The times only ever rise, so a process that was stopped cannot bring a reset forward.
type Ledger struct {
	count    word    // the bytes used, and above them the number of the period, which wraps around
	ends     [2]word // of the latest period with an even and with an odd number
	firstUse word    // of the latest period
	allowed  word    // by the plan that last opened it; only for those who read the file without a plan
}

func (l *Ledger) words() [5]*word {
	return [...]*word{&l.count, &l.ends[0], &l.ends[1], &l.firstUse, &l.allowed}
}

// Init makes l a ledger in which nothing is used.
func (l *Ledger) Init() {
	for _, w := range l.words() {
		w.store(0)
	}
}

// CopyTo makes other a copy of l.
func (l *Ledger) CopyTo(other *Ledger) {
	for i, w := range l.words() {
		other.words()[i].bits.Store(w.bits.Load())
	}
}

var errChecksum = errors.New("a checksum is wrong")

// Check returns an error if a word is not valid.
func (l *Ledger) Check() error {
	for _, w := range l.words() {
		if !w.valid() {
			return errChecksum
		}
	}
	return nil
}

// A Calendar returns the end of the period that a time is in.
type Calendar func(time.Time) time.Time

// A Period is what a ledger says about the present.
type Period struct {
	Used int64
	End  time.Time

	count int64 // the word that it was read from
	over  bool  // that word is of a period which has ended
}

// SameNumber reports whether no reset was recorded between p and q. The numbers come round again after eight resets.
func (p Period) SameNumber(q Period) bool { return p.count>>countBits == q.count>>countBits }

// Read returns the period at now. A period lasts until the end that its first use has by every calendar that has counted
// in it, and by this one. So neither a new calendar nor a clock that is set back ends it early. If later uses counted
// too, two calendars would each put off the other's end for ever.
func (l *Ledger) Read(now time.Time, end Calendar) Period {
	for {
		// After a reset in between, the count could be of the old period and the end of the new one.
		if p := l.readOnce(now, end); p.SameNumber(Period{count: l.count.load()}) {
			return p
		}
	}
}

func (l *Ledger) readOnce(now time.Time, end Calendar) Period {
	count := l.count.load()
	p := Period{Used: count & MaxCount, End: l.ends[count>>countBits%2].time(), count: count}
	if first := l.firstUse.time(); first.Unix() > 0 && end(first).After(p.End) {
		p.End = end(first)
	}
	if !now.Before(p.End) {
		p.Used, p.End, p.over = 0, end(now), true
	}
	return p
}

// Add counts the number of bytes that size returns, given how many are used, and returns the period after that.
func (l *Ledger) Add(now time.Time, end Calendar, size func(used int64) int64) (added int64, p Period, err error) {
	for {
		if err := l.Check(); err != nil {
			return 0, p, err
		}
		p = l.Read(now, end)
		if added = min(size(p.Used), MaxCount-p.Used); added <= 0 {
			return 0, p, nil
		}
		number := p.count >> countBits
		if p.over {
			number = (number + 1) % numPeriods
		}
		l.ends[number%2].raise(p.End)
		if p.Used += added; l.count.swap(p.count, number<<countBits|p.Used) {
			if p.over {
				l.firstUse.raise(now)
			}
			p.count, p.over = number<<countBits|p.Used, false
			return added, p, nil
		}
	}
}

// Subtract gives back n bytes that were added to p, unless another period has begun since. The numbers of periods
// come round again, so the caller checks that p has not ended.
func (l *Ledger) Subtract(n int64, p Period) {
	for l.Check() == nil {
		count := l.count.load()
		if !p.SameNumber(Period{count: count}) || l.count.swap(count, count-min(n, count&MaxCount)) {
			return
		}
	}
}

// Allowed returns what SetAllowed was last given.
func (l *Ledger) Allowed() int64 { return l.allowed.load() }

// SetAllowed records the size of the plan.
func (l *Ledger) SetAllowed(n int64) {
	if l.allowed.valid() && l.allowed.load() != n {
		l.allowed.store(n)
	}
}
