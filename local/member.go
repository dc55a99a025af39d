package local

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/statefile"
)

const (
	// reviewEvery is how often a member that is in use writes its record and reads the settings.
	reviewEvery = 100 * time.Millisecond
	// A member that has not been used for idleTime stops doing so.
	idleTime = 400 * time.Millisecond
	// Each review divides a member's demand by demandDecay, so that one which slows down soon holds less.
	demandDecay = 4
)

// A member is the state of one Limiter. The lock of its queue guards it.
type member struct {
	leaseHolder
	name       string
	state      string // to be listed with while it is idle; empty if it is not listed
	configured throttle.Rate
	file       *statefile.File[file] // nil once it is closed
	err        error                 // why it grants nothing
	failure    atomic.Pointer[error] // err, for reading without the lock; nil if that is
	alarm      *clock.Alarm          // calls review

	total  throttle.Rate
	paused bool

	inUse        bool
	now, lastUse time.Duration
	waited       bool // since the last review
	claim        claim
	bytes        int64
	marks        [2]mark // for the rate in its record; the older first
}

// A mark is the count of a member's bytes at some time.
type mark struct {
	at    time.Duration
	bytes int64
}

func (m *member) unlimited() bool { return m.rate >= uncounted }

// use calls f with the file, unless the member has failed. It fails if the file does.
func (m *member) use(f func(*file)) {
	if m.err == nil {
		m.setErr(m.file.Use(f))
	}
}

func (m *member) setErr(err error) {
	if m.err = err; err == nil {
		m.failure.Store(nil)
	} else {
		failure := err // a copy, so that only a failure allocates
		m.failure.Store(&failure)
	}
}

// queueRate is the total, except that at Unlimited the queue would not consult the member.
func (m *member) queueRate() throttle.Rate { return min(m.total, throttle.Unlimited-1) }

// refresh calls change with the file that is at the member's path, and then reads the settings.
func (m *member) refresh(change func(*file)) {
	if m.file == nil {
		return
	}
	m.followPath()
	m.use(func(f *file) {
		change(f)
		m.synchronise(f)
	})
}

// touch records a use, and makes the member one of those in use.
func (m *member) touch() {
	m.lastUse = m.now
	if m.inUse || m.file == nil {
		return
	}
	m.inUse = true
	m.marks = [2]mark{{m.now, m.bytes}, {m.now, m.bytes}}
	m.followPath()
	m.use(m.join)
	m.alarm.Set(0) // an immediate review tells the queue the rate that join has read
}

// join makes the member known in f.
func (m *member) join(f *file) {
	if m.synchronise(f) == 0 {
		f.bucket.capReserved(burstAt(m.rate)) // whatever is reserved, its members are gone
	}
}

// synchronise writes the member's record, and reads the settings and the records of the others. It
// returns the number of those.
func (m *member) synchronise(f *file) (others int) {
	storedRate, now := f.bucket.rate.Load(), time.Now()
	m.writeRecord(f, now)
	c := f.count(now, m.claim.record)
	m.busyWeight = m.weight + c.busyWeight
	m.readSettings(f, c)
	if m.inUse {
		f.bucket.setRate(storedRate, m.rate)
		m.follow(&f.bucket)
	}
	if m.unlimited() {
		m.stock, m.leaseStart = 0, m.leaseEnd
	}
	return c.others
}

func (m *member) readSettings(f *file, c census) {
	m.total, _ = f.total(min(c.lowest, m.configured))
	m.rate, m.paused = min(int64(m.total), uncounted), f.paused.Load() == 1
}

// offer makes the configured rate the one that members without a rate follow, while no member that has one is in use.
// Only a rate that has just been changed may raise theirs.
func (m *member) offer(f *file, changed bool) {
	last, rate := f.bucket.rate.Load(), min(int64(m.configured), uncounted)
	unopposed := f.override.Load() == 0 && f.count(time.Now(), nil).lowest == throttle.Unlimited
	if unopposed && m.configured != throttle.Unlimited && (changed || last == 0 || rate < last) {
		f.bucket.setRate(last, rate)
	}
}

// writeRecord writes a record if the member is in use or listed, and otherwise gives its record up.
func (m *member) writeRecord(f *file, now time.Time) {
	configured, rate, busy := throttle.Rate(0), int64(pack(m.state)), int64(0)
	switch {
	case m.inUse:
		configured, rate = m.configured, m.recentRate()
	case m.state == "":
		m.claim.release()
		return
	}
	if m.waited {
		busy = 1
	}
	m.claim.renew(f, now, configured)
	if r := m.claim.record; r != nil {
		r.process.Store(int64(os.Getpid()))
		r.weight.Store(m.weight)
		r.busy.Store(busy)
		r.bytes.Store(m.bytes)
		r.rate.Store(rate)
		r.setName(m.name)
		r.configured.Store(int64(configured))
	}
}

// recentRate returns the average over the last one to two seconds.
func (m *member) recentRate() int64 {
	if m.now-m.marks[1].at >= time.Second {
		m.marks = [2]mark{m.marks[1], {m.now, m.bytes}}
	}
	return int64(min(float64(max(0, m.bytes-m.marks[0].bytes))/max(m.now-m.marks[0].at, reviewEvery).Seconds(), uncounted))
}

// review is what a member does every reviewEvery, until it is idle.
func (m *member) review(waiters int) {
	if !m.inUse {
		return
	}
	m.refresh(func(*file) {})
	inDebt := m.stock < 0 && !m.paused && m.err == nil
	if waiters > 0 || inDebt { // a member stays in use until its debt is paid
		m.lastUse = m.now
	}
	m.use(func(f *file) {
		switch {
		case inDebt:
			m.refill(&f.bucket, 0)
		case waiters == 0:
			m.giveBack(&f.bucket, m.demand)
		}
	})
	m.waited, m.demand = inDebt, m.demand/demandDecay
	if m.now-m.lastUse >= idleTime {
		m.leave()
		return
	}
	m.alarm.Set(reviewEvery)
}

// leave gives back the member's bytes, and makes it idle.
func (m *member) leave() {
	m.inUse, m.demand = false, 0
	m.use(func(f *file) {
		m.giveBack(&f.bucket, 0)
		m.writeRecord(f, time.Now())
	})
	m.alarm.Stop()
}

// close leaves for good. The others pay a debt that it leaves, up to a burst, or a job of short readers could
// exceed the total.
func (m *member) close() {
	if m.file == nil {
		return
	}
	m.state = ""
	m.leave()
	m.use(func(f *file) {
		f.bucket.earn()
		unreserved := -m.stock - (m.leaseEnd - m.leaseStart)
		f.bucket.reserved.Add(min(max(0, unreserved), burstAt(m.rate)))
	})
	m.file.Close()
	m.file = nil
	m.setErr(statefile.ErrClosed)
}

// followPath moves to the file that is at the member's path now, and makes one if there is none. Otherwise those who
// start later would have a total of their own. The settings move too, also if one of those has made the new file.
func (m *member) followPath() {
	inherit := func(f *file) { _ = m.file.Use(f.inherit) }
	current, err := m.file.Current(inherit)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // the directory is gone too, so nobody can start later
	}
	m.setErr(err)
	if current != m.file {
		_ = current.Use(inherit)
		m.file.Close()
		m.file, m.claim, m.leaseStart = current, claim{}, m.leaseEnd
		m.use(m.join)
	}
}
