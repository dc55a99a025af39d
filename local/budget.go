package local

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/queue"
)

// The methods in this file make a member a queue.Budget.

func (m *member) Advance(now, _ time.Duration) { m.now = now }

// Grant grants zero bytes at once while the member has failed.
func (m *member) Grant(r queue.Request) (n int64, wait time.Duration) {
	m.touch()
	switch {
	case m.err != nil:
		return 0, 0
	case m.paused:
		return 0, math.MaxInt64
	case r.N == 0 && m.stock >= 0:
		return 0, 0
	case m.unlimited():
		m.Charge(r.N)
		return r.N, 0
	}
	if need := r.Least(); m.stock < need {
		m.use(func(f *file) { wait = m.refill(&f.bucket, need) })
		if wait > 0 || m.err != nil {
			m.waited = true
			return 0, wait
		}
	}
	n = r.Fit(m.stock)
	m.Charge(n)
	if m.wantsMore() {
		m.use(func(f *file) {
			f.bucket.earn()
			m.reserve(&f.bucket, m.demand)
		})
	}
	return n, 0
}

func (m *member) Charge(n int64) {
	m.touch()
	m.bytes, m.demand = amount.Sum(m.bytes, n), amount.Sum(m.demand, n)
	if !m.unlimited() {
		m.stock = amount.Sum(m.stock, -n)
	}
}

func (m *member) Refund(n int64) {
	m.touch() // so that the bytes go back to the file if they stay unused
	m.bytes = max(0, m.bytes-n)
	m.stock = max(m.stock, min(amount.Sum(m.stock, n), m.quantum()))
}

// SetRate does nothing, because the queue's rate only follows that of the file.
func (*member) SetRate(int64) {}

func (m *member) Burst() int64 { return burstAt(m.rate) }

// Chunk shrinks the usual chunk in a crowd, as a bucket does.
func (m *member) Chunk(usual int64) int64 { return callsize.Turn(usual, m.rate, m.share(time.Second)) }

func (m *member) Saved() int64 { return m.stock }

// Spare is zero for a member that is not in use, since that does not see a change in the file.
func (m *member) Spare() int64 {
	spare := amount.Over(m.rate, queue.SpareTime).Floor()
	switch {
	case !m.inUse || m.paused || m.err != nil:
		return 0
	case m.unlimited():
		return spare
	}
	return min(spare, m.stock/2)
}

func (m *member) Rested() bool { return m.stock >= 0 }

func (m *member) Status() queue.Status {
	switch {
	case m.err != nil:
		return queue.Unsettled
	case m.paused:
		return queue.Paused
	case !m.inUse || m.stock < 0:
		return queue.Unsettled
	}
	return queue.Settled
}
