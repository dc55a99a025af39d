package local

import (
	"time"

	"github.com/throttle/throttle/internal/amount"
)

const (
	// burstTime is how much of the rate the file saves up. It covers the gap between one short job and the next.
	burstTime = 100 * time.Millisecond
	// uncounted is the least rate that is treated as no limit, about a terabyte a second. Below it nothing overflows.
	uncounted = 1 << 40
)

func burstAt(rate int64) int64 { return max(1, amount.Over(rate, burstTime).Floor()) }

// currentRate is in range even if the file is new, or has just been overwritten.
func (b *sharedBucket) currentRate() int64 { return min(max(1, b.rate.Load()), uncounted) }

// earn brings the bucket up to the present. It returns how much time has passed that is not yet worth a byte.
func (b *sharedBucket) earn() (remainder time.Duration) {
	// The clock is read second. A process that is stopped in between then fails the swap, and sets no old time.
	since := b.earnedAt.Load()
	rate, now := b.currentRate(), time.Now().UnixNano()
	elapsed := time.Duration(now - since)
	if elapsed < 0 { // the clock was set back
		b.earnedAt.CompareAndSwap(since, now)
		return 0
	}
	n := amount.Over(rate, elapsed).Floor()
	if n == 0 {
		return elapsed
	}
	if n < uncounted {
		remainder = elapsed - amount.Of(n).Time(rate)
	}
	if b.earnedAt.CompareAndSwap(since, now-int64(remainder)) {
		b.add(min(n, uncounted))
	}
	return remainder
}

// add adds n bytes to what is earned, up to a burst beyond what is reserved.
func (b *sharedBucket) add(n int64) {
	for {
		earned := b.earned.Load()
		room := b.reserved.Load() + burstAt(b.currentRate()) - earned
		if b.earned.CompareAndSwap(earned, earned+min(n, room)) {
			return
		}
	}
}

// capReserved drops all but most bytes of what is reserved and not yet earned.
func (b *sharedBucket) capReserved(most int64) {
	b.add(max(0, b.reserved.Load()-b.earned.Load()-most))
}

// setRate replaces the rate old, unless another member has replaced it since.
//
// After a cut, the leases of the old rate could take hours to earn, and nobody would give back those of a member that
// has died. So they are cancelled. That is done before the change, for a member that is stopped half-way, and after it,
// for a lease that was reserved in between.
func (b *sharedBucket) setRate(old, rate int64) {
	if remainder := b.earn(); rate > old {
		b.earnedAt.Add(int64(remainder)) // drop the time that has not earned a byte yet, or it would earn at the higher rate
	}
	if rate < old && b.rate.Load() == old {
		b.cancelLeases()
	}
	if b.rate.CompareAndSwap(old, rate) && rate < old {
		b.cancelLeases()
	}
}

// cancelLeases drops what is reserved and not yet earned. Each member learns that from the number of cuts.
func (b *sharedBucket) cancelLeases() {
	b.cuts.Add(1)
	b.capReserved(0)
}
