package queue

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/throttle/throttle/internal/amount"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/interrupt"
)

// A claim is the progress of one call.
type claim struct {
	left, got int64
	interrupt.Caller
	whole bool
}

// A waiter is a call that stands in line. It has 96 bytes, since each further cache line is a miss in a long line.
type waiter struct {
	claim
	prev, next *waiter
	ready      interrupt.Signal // notified once served
	since      time.Duration
	debt       int64 // charged after this waiter came and before the next did
	arrival    int64
	asked      int32 // the request, up to the largest chunk
	index      int32 // in the line's ranked, if it has credit
	served     bool
}

// A line holds waiters in order of arrival. Charges stand in it too, carried by the waiter ahead of them: if they
// went to the front, readers that keep timing out would starve everyone who waits properly.
type line struct {
	head, tail  *waiter
	len         int
	debtor      *waiter // the last waiter that carries a debt
	asked, debt int64   // sums over the waiters
	arrivals    int64

	// Waiters with credit are in this heap too, and are served from whichever they come first in. So a stream that sends
	// little goes ahead, and none starves behind those that send even less.
	ranked ranking
	// lead is how many more bytes have gone ahead than in order. It keeps half of the rate for the callers in order.
	lead, maxLead int64

	// Waiters are reused so that a wait does not allocate. The list belongs to one limiter, because a channel
	// cannot cross between synctest bubbles.
	free    *waiter
	freeLen int
}

// ahead returns the waiter that c has to queue behind, if any.
func (l *line) ahead(c claim) *waiter {
	if onlyAwaitsCharges := c.left == 0; onlyAwaitsCharges {
		return l.debtor
	}
	return l.tail
}

// isNext reports whether c, which is not in the line, would be served first.
func (l *line) isNext(c claim) bool {
	return l.ahead(c) == nil || c.Credit > 0 && len(l.ranked) == 0 && l.lead < l.maxLead
}

// next returns the waiter to serve, or nil.
func (l *line) next(now time.Duration) *waiter {
	for len(l.ranked) > 0 && now-l.ranked[0].since > callsize.CreditTime {
		heap.Pop(&l.ranked).(*waiter).Credit = 0
	}
	if len(l.ranked) > 0 && l.lead < l.maxLead {
		return l.ranked[0]
	}
	return l.head
}

// countLead records a grant of n bytes. A grant of nothing lets a reader read a chunk before it pays, and counts as that.
func (l *line) countLead(n, chunk int64, inOrder bool) {
	if inOrder {
		l.lead = max(0, l.lead-n)
	} else {
		l.lead += cmp.Or(n, chunk)
	}
}

// insert puts a new waiter behind prev, or first if prev is nil.
func (l *line) insert(c claim, prev *waiter, now time.Duration) *waiter {
	w := l.reuse()
	if w == nil {
		w = new(waiter)
		w.ready.Init()
	}
	l.arrivals++
	*w = waiter{claim: c, prev: prev, next: *l.after(prev), since: now, arrival: l.arrivals, ready: w.ready}
	*l.after(prev), *l.before(w.next) = w, w
	w.asked = int32(min(c.left, callsize.MaxChunk))
	if w.Credit > 0 {
		heap.Push(&l.ranked, w)
	}
	l.len++
	l.asked += int64(w.asked)
	return w
}

// remove takes w out of the line, and returns the debt that this brings to the front.
func (l *line) remove(w *waiter) (debt int64) {
	*l.after(w.prev), *l.before(w.next) = w.next, w.prev
	l.len--
	l.asked -= int64(w.asked)
	if w.Credit > 0 {
		heap.Remove(&l.ranked, int(w.index))
	}
	if l.debtor == w {
		l.debtor = w.prev
	}
	if w.prev == nil {
		l.debt = max(0, l.debt-w.debt)
		return w.debt
	}
	w.prev.debt = amount.Sum(w.prev.debt, w.debt)
	return 0
}

// charge puts a debt at the end of the line, and returns it if that is also the front.
func (l *line) charge(n int64) (debt int64) {
	if l.tail == nil {
		return n
	}
	l.tail.debt = amount.Sum(l.tail.debt, n)
	l.debt = amount.Sum(l.debt, n)
	l.debtor = l.tail
	return 0
}

func (l *line) after(w *waiter) **waiter {
	if w == nil {
		return &l.head
	}
	return &w.next
}

func (l *line) before(w *waiter) **waiter {
	if w == nil {
		return &l.tail
	}
	return &w.prev
}

// recycle keeps w for another call. The stock shrinks with the line, so a crowd leaves little behind.
func (l *line) recycle(w *waiter) {
	const stock = 64
	if l.freeLen >= stock+l.len {
		l.reuse()
		return
	}
	w.prev, w.next, l.free = nil, l.free, w
	l.freeLen++
}

func (l *line) reuse() *waiter {
	w := l.free
	if w != nil {
		l.free = w.next
		l.freeLen--
	}
	return w
}

// A ranking is a heap of waiters, with the most credit first. It implements heap.Interface.
type ranking []*waiter

func (r ranking) Len() int { return len(r) }

func (r ranking) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(r[j].Credit, r[i].Credit), cmp.Compare(r[i].arrival, r[j].arrival)) < 0
}

func (r ranking) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].index, r[j].index = int32(i), int32(j)
}

func (r *ranking) Push(x any) {
	w := x.(*waiter)
	w.index, *r = int32(len(*r)), append(*r, w)
}

func (r *ranking) Pop() any {
	last := len(*r) - 1
	w := (*r)[last]
	(*r)[last], *r = nil, (*r)[:last]
	return w
}
