package quota

import "time"

// LookEvery is the longest time for which a waiting caller does not look at the file.
const LookEvery = lookEvery

// End returns when the period that t is in ends.
func (p Plan) End(t time.Time) time.Time { return p.end(t) }

// Crash drops the limiter's lease without giving it back, as the death of its process does.
func (l *Limiter) Crash() {
	l.mu.Lock()
	defer l.unlock()
	l.account.held = 0
}

// TryLock takes the lock that limiters take.
var TryLock = tryLock

// AsIfLocalWere returns p as a process with another local time zone has it.
func (p Plan) AsIfLocalWere(zone *time.Location) Plan {
	p.zone = zone
	return p
}
