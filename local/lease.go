package local

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

const (
	// round is how long it should take to serve every busy member once.
	round = 45 * time.Millisecond
	// minTurn is the least part of a round, so that a light member beside a heavy one that has died takes few turns.
	minTurn = 100 * time.Microsecond
	// catchUpTime is how much of its share a member can make up for.
	catchUpTime = 200 * time.Millisecond
	// virtualByte is one byte for a weight of one, in virtual time. It is above the largest weight.
	virtualByte = 1 << 20
)

// A lessee takes bytes out of the shared bucket for one member.
type lessee struct {
	weight      int64
	rivalWeight int64 // of the busy members, with its own
	rate, cuts  int64 // of the bucket, as last seen

	stock         int64 // earned and not yet granted; negative after a Charge
	next, end     int64 // the part of the bucket's count that is reserved for it and not yet in stock
	virtualFinish int64
	demand        int64 // what it has used lately, beyond which a lease would only lie idle
}

// share returns what the member is due in d while its rivals are busy.
func (l *lessee) share(d time.Duration) int64 {
	return int64(float64(amount.Over(l.rate, d).Floor()) * float64(l.weight) / float64(l.rivalWeight))
}

// quantum returns the bytes that a round adds for the member.
func (l *lessee) quantum() int64 { return max(1, l.share(round), amount.Over(l.rate, minTurn).Floor()) }

// virtual returns the virtual time that the bytes take at the member's weight, rounded up.
func (l *lessee) virtual(bytes int64) int64 { return (bytes*virtualByte + l.weight - 1) / l.weight }

// follow takes the rate from b. After a cut it drops its lease, which the bucket has cancelled.
func (l *lessee) follow(b *sharedBucket) {
	cuts := b.cuts.Load()
	l.rate = b.currentRate()
	if cuts != l.cuts {
		l.cuts, l.next = cuts, l.end
	}
}

// refill tries to bring the stock up to need, and returns how long to wait if it cannot yet.
func (l *lessee) refill(b *sharedBucket, need int64) time.Duration {
	for {
		spare := b.earn()
		earned := b.earned.Load()
		l.follow(b) // after the load, so that the bytes of a cancelled lease do not count as earned
		n := min(max(0, earned-l.next), l.end-l.next)
		l.stock, l.next = l.stock+n, l.next+n
		missing := amount.Sum(need, -l.stock)
		if missing <= 0 {
			return 0
		}
		if l.next != l.end {
			return max(1, amount.Of(l.next+min(missing, l.end-l.next)-earned).Time(l.rate)-spare)
		}
		l.reserve(b, max(missing, l.demand))
	}
}

// wantsMore reports whether to reserve the next lease before the stock is used up. A member that asked only then would
// wait for a whole round each time, and lose that time if it cannot send faster than its share.
func (l *lessee) wantsMore() bool { return l.next == l.end && l.stock < l.demand/2 }

// reserve adds a lease of up to most bytes to the end of the line.
func (l *lessee) reserve(b *sharedBucket, most int64) {
	n := min(most, l.deficit(b))
	l.virtualFinish += l.virtual(n)
	l.end = b.reserved.Add(n)
	l.next = l.end - n
	if b.cuts.Load() != l.cuts { // it was sized for the old rate
		b.add(n)
		l.next = l.end
	}
}

// deficit returns how many bytes the member may reserve, at least 1. If it has had its part, it begins the next round.
func (l *lessee) deficit(b *sharedBucket) int64 {
	for {
		now := b.virtualTime.Load()
		lag := min(max(0, now-l.virtualFinish), l.virtual(max(l.quantum(), l.share(catchUpTime))))
		l.virtualFinish = now - lag
		if n := lag * l.weight / virtualByte; n > 0 {
			return n
		}
		b.virtualTime.CompareAndSwap(now, now+l.virtual(l.quantum()))
	}
}

// giveBack returns to the bucket what the member holds beyond keep bytes, out of its lease first.
func (l *lessee) giveBack(b *sharedBucket, keep int64) {
	l.follow(b)
	n := max(0, amount.Sum(l.stock, l.end-l.next)-keep)
	fromLease := min(n, l.end-l.next)
	l.end, l.stock = l.end-fromLease, l.stock-(n-fromLease)
	b.add(n)
}
