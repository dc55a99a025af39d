package queue

import (
	"cmp"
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

// A waiter is a call that stands in line.
type waiter struct {
	claim
	prev, next *waiter
	since      time.Duration
	asked      int64 // the request, up to the largest chunk
	debt       int64 // charged after this waiter came and before the next did
	served     bool
	ready      interrupt.Signal // notified once served
}

// A line holds waiters in order of arrival. Charges stand in it too, carried by the waiter ahead of them: if they
// went to the front, readers that keep timing out would starve everyone who waits properly.
type line struct {
	head, tail  *waiter
	len         int
	debtor      *waiter // the last waiter that carries a debt
	asked, debt int64   // sums over the waiters
	opener      *waiter // the last waiter that went ahead as a new connection
	openers     int     // how many of those are in line

	// Waiters are reused so that a wait does not allocate. The list belongs to one limiter, because a channel
	// cannot cross between synctest bubbles.
	free    *waiter
	freeLen int
}

// maxOpeners bounds the wait of a new connection when very many have just been opened.
const maxOpeners = 64

// mayGoAhead reports whether c is of a new connection, and would otherwise have somebody to wait behind.
func (l *line) mayGoAhead(c claim) bool {
	return c.Opening && l.openers < maxOpeners && (c.left > 0 || l.debtor != nil)
}

// ahead returns the waiter that c has to queue behind, if any.
//
// A new connection goes near the front, but leaves one other waiter between itself and the last that did so. Old
// connections thus keep every second turn, however many new ones come.
func (l *line) ahead(c claim) *waiter {
	switch onlyAwaitsCharges := c.left == 0; {
	case c.Opening && l.opener == nil:
		return l.head
	case c.Opening:
		return cmp.Or(l.opener.next, l.opener)
	case onlyAwaitsCharges:
		return l.debtor
	}
	return l.tail
}

// insert puts a new waiter behind prev, or first if prev is nil.
func (l *line) insert(c claim, prev *waiter, now time.Duration) *waiter {
	w := l.reuse()
	if w == nil {
		w = new(waiter)
		w.ready.Init()
	}
	*w = waiter{claim: c, prev: prev, next: *l.after(prev), since: now, ready: w.ready}
	*l.after(prev), *l.before(w.next) = w, w
	w.asked = min(c.left, callsize.MaxChunk)
	if w.Opening {
		l.opener = w
		l.openers++
	}
	l.len++
	l.asked += w.asked
	return w
}

// remove takes w out of the line, and returns the debt that this brings to the front.
func (l *line) remove(w *waiter) (debt int64) {
	*l.after(w.prev), *l.before(w.next) = w.next, w.prev
	l.len--
	l.asked -= w.asked
	if w.Opening {
		l.openers--
	}
	if l.opener == w {
		l.opener = lastOpener(w.prev)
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

// lastOpener returns the last new connection from the head of the line up to w, or nil. The search is short, because
// new connections stand near the head.
func lastOpener(w *waiter) *waiter {
	for w != nil && !w.Opening {
		w = w.prev
	}
	return w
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
