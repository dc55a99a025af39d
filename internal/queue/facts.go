package queue

import (
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/facts"
)

// published is the part of a queue's state that can be read without its lock.
type published struct {
	counter  facts.Counter
	saveTime atomic.Int64
	waiters  atomic.Int64
	waits    atomic.Int64 // the number of waits that have begun, plus the number that have ended
	busy     atomic.Int64
	paused   atomic.Bool
}

// publish is called at the end of each change.
func (q *Queue) publish(chunk int64) {
	status := q.budget.Status()
	paused := q.paused || status == Paused
	p := &q.published
	setInt(&p.counter.Chunk, chunk)
	setInt(&p.waiters, int64(q.line.len))
	setInt(&p.waits, 2*q.stats.Waits-int64(q.line.len))
	if q.batching {
		p.counter.Recent.Store(int64(q.read))
	} else {
		setInt(&p.counter.Recent, 0)
	}
	setBool(&p.paused, paused)
	setBool(&p.counter.Blocked, paused || status != Settled || q.line.debtor != nil)
}

// setInt and setBool look first, because a store takes the cache line away from the other cores.
func setInt(v *atomic.Int64, n int64) {
	if v.Load() != n {
		v.Store(n)
	}
}

func setBool(v *atomic.Bool, b bool) {
	if v.Load() != b {
		v.Store(b)
	}
}

// State implements facts.Provider.
func (q *Queue) State() facts.State {
	p := &q.published
	rate := p.counter.Rate.Load()
	return facts.State{
		Rate: rate, CallerRate: rate / max(1, p.waiters.Load()),
		Chunk: p.counter.Chunk.Load(), Most: rate,
		SaveTime: time.Duration(p.saveTime.Load()),
		Waits:    p.waits.Load(), Busy: time.Duration(p.busy.Load()),
		Paused: p.paused.Load(), Blocked: p.counter.Blocked.Load(),
	}
}

// Walk implements facts.Provider.
func (q *Queue) Walk(visit func(facts.Member) bool) bool { return visit(q) }

// MadeBefore implements facts.Member.
func (q *Queue) MadeBefore(t time.Time) bool { return q.made.Before(t) }

// Rested implements facts.Member.
func (q *Queue) Rested(time.Duration) bool {
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	return !q.paused && q.line.len == 0 && q.budget.Rested()
}

// OnChange implements facts.Member.
func (q *Queue) OnChange(changed func(facts.Change)) { q.onChange.Store(&changed) }

// Notify reports a change that a user has made. Call it without the lock.
func (q *Queue) Notify(c facts.Change) {
	if changed := q.onChange.Load(); changed != nil {
		(*changed)(c)
	}
}

// FastPath implements facts.Provider.
func (q *Queue) FastPath() *facts.FastPath { return q.path }

// Memory implements facts.Provider.
func (q *Queue) Memory() *callsize.Memory { return &q.memory }

// RestoreOverflow implements facts.Provider.
func (q *Queue) RestoreOverflow(d time.Duration) {
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	if b, ok := q.budget.(OverflowKeeper); ok {
		b.RestoreOverflow(d)
	}
}

// Reclaim implements facts.Provider.
func (q *Queue) Reclaim(n int) bool {
	q.lockAndAdvance()
	defer q.serveAndUnlock()
	if q.paused || q.serve(new(claim), q.fullChunk, false) > 0 {
		return false
	}
	q.count(int64(n))
	q.charge(int64(n))
	return true
}
