package quota

import "time"

// LastPoll is the longest time for which a waiting caller does not look at the file.
const LastPoll = lastPoll

// End returns when the period that t is in ends.
func (p Plan) End(t time.Time) time.Time { return p.end(t) }

// Crash drops the limiter's lease without giving it back, as the death of its process does.
func (l *Limiter) Crash() {
	l.mu.Lock()
	defer l.unlock()
	l.account.held = 0
}

// ChargeAt is Charge at another reading of the clock. It returns the count and the reset afterwards.
func (l *Limiter) ChargeAt(now time.Time, n int64) (used int64, resets time.Time, err error) {
	l.mu.Lock()
	defer l.unlock()
	_, err = l.account.charge(now, n)
	return l.account.period.Used, l.account.period.End, err
}

// GrantAt is Take, without a wait, at another reading of the clock.
func (l *Limiter) GrantAt(now time.Time, n int64) (int64, error) {
	l.mu.Lock()
	defer l.unlock()
	return l.account.grant(now, n)
}
