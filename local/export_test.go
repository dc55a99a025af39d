package local

import "time"

// Freeze leaves the member's lease and record as they are, as when its process is killed or stopped.
func (l *Limiter) Freeze() { l.update(func(int) { l.member.alarm.Stop() }) }

// Reserve takes a lease of n bytes that is never collected.
func (l *Limiter) Reserve(n int64) error {
	return l.withFile(func(f *file) { f.bucket.reserved.Add(n) })
}

// SetClock changes every time in the file as if the clock had been set by d.
func (l *Limiter) SetClock(d time.Duration) error {
	return l.withFile(func(f *file) {
		f.bucket.earnedAt.Add(-int64(d))
		for i := range f.records {
			if written := &f.records[i].written; written.Load() != 0 {
				written.Add(-int64(d))
			}
		}
	})
}

// InUse reports whether the member's timer is running.
func (l *Limiter) InUse() (inUse bool) {
	l.update(func(int) { inUse = l.member.inUse })
	return inUse
}
