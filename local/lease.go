package local

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

const (
	// round is how long it should take to serve every busy member once.
	round = 45 * time.Millisecond
	// minTurn is the least time's worth of the rate in a lease. Without it, a member of weight 1 would take tiny leases
	// until the record of a dead member of weight 1,000,000 expired.
	minTurn = 100 * time.Microsecond
	// catchUpTime is how much of its share a member can make up for.
	catchUpTime = 200 * time.Millisecond
	// virtualByte is one byte for a weight of one, in virtual time. It is above the largest weight.
	virtualByte = 1 << 20
)

// A leaseHolder takes bytes out of the shared bucket for one member.
type leaseHolder struct {
	weight     int64
	busyWeight int64 // of the busy members, with its own
	rate, cuts int64 // of the bucket, as last seen

	stock                int64 // earned and not yet granted; negative after a Charge
	leaseStart, leaseEnd int64 // the part of the bucket's count that is reserved for it and not yet in stock
	virtualFinish        int64
	demand               int64 // what it has used lately, beyond which a lease would only lie idle
}

// share returns what the member is due in d while the others are busy.
func (l *leaseHolder) share(d time.Duration) int64 {
	return int64(float64(amount.Over(l.rate, d).Floor()) * float64(l.weight) / float64(l.busyWeight))
}

// quantum returns the bytes that a round adds for the member.
func (l *leaseHolder) quantum() int64 {
	return max(1, l.share(round), amount.Over(l.rate, minTurn).Floor())
}

// virtual returns the virtual time that the bytes take at the member's weight, rounded up.
func (l *leaseHolder) virtual(bytes int64) int64 {
	return (bytes*virtualByte + l.weight - 1) / l.weight
}

// follow takes the rate from b. After a cut it drops its lease, which the bucket has cancelled.
func (l *leaseHolder) follow(b *sharedBucket) {
	cuts := b.cuts.Load()
	l.rate = b.currentRate()
	if cuts != l.cuts {
		l.cuts, l.leaseStart = cuts, l.leaseEnd
	}
}

// refill tries to bring the stock up to need, and returns how long to wait if it cannot yet.
func (l *leaseHolder) refill(b *sharedBucket, need int64) time.Duration {
	for {
		remainder := b.earn()
		earned := b.earned.Load()
		l.follow(b) // after the load, so that the bytes of a cancelled lease do not count as earned
		n := min(max(0, earned-l.leaseStart), l.leaseEnd-l.leaseStart)
		l.stock, l.leaseStart = l.stock+n, l.leaseStart+n
		missing := amount.Sum(need, -l.stock)
		if missing <= 0 {
			return 0
		}
		if l.leaseStart != l.leaseEnd {
			return max(1, amount.Of(l.leaseStart+min(missing, l.leaseEnd-l.leaseStart)-earned).Time(l.rate)-remainder)
		}
		l.reserve(b, max(missing, l.demand))
	}
}

// wantsMore reports whether to reserve the next lease before the stock is used up. A member that asked only then would
// wait for a whole round each time, and lose that time if it cannot send faster than its share.
func (l *leaseHolder) wantsMore() bool { return l.leaseStart == l.leaseEnd && l.stock < l.demand/2 }

// reserve adds a lease of up to most bytes to the end of the line.
func (l *leaseHolder) reserve(b *sharedBucket, most int64) {
	n := min(most, l.deficit(b))
	l.virtualFinish += l.virtual(n)
	l.leaseEnd = b.reserved.Add(n)
	l.leaseStart = l.leaseEnd - n
	if b.cuts.Load() != l.cuts { // it was sized for the old rate
		b.add(n)
		l.leaseStart = l.leaseEnd
	}
}

// deficit returns how many bytes the member may reserve, at least 1. If it has had its part, it begins the next round.
func (l *leaseHolder) deficit(b *sharedBucket) int64 {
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
func (l *leaseHolder) giveBack(b *sharedBucket, keep int64) {
	l.follow(b)
	n := max(0, amount.Sum(l.stock, l.leaseEnd-l.leaseStart)-keep)
	fromLease := min(n, l.leaseEnd-l.leaseStart)
	l.leaseEnd, l.stock = l.leaseEnd-fromLease, l.stock-(n-fromLease)
	b.add(n)
}
