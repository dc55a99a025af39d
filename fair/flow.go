package fair

import (
	"math"
	"time"
)

// never is a round that is long past at any time.
const never = math.MinInt64 / 2

// A flow is the scheduler's record of a share.
type flow struct {
	share         *Share
	weight        int64
	virtualFinish float64
	epoch         int64   // virtualFinish is valid only while this is the scheduler's epoch
	credit        float64 // bytes that it missed beyond its lag, and gets back a little with each turn
	sinceTurn     int64   // bytes granted since its last turn in the queue

	asked     int64 // by its present caller
	most      int64 // the size of its turn when that caller came; the turn may shrink in the queue, but not grow
	minGrant  int64 // the interrupt.Caller.MinGrant of that caller
	lastGrant int64
	cutShort  bool  // the last grant was less than was asked for
	messages  int64 // how many of its last requests in a row were messages

	reservedIn int64     // the last round in which it had a reservation
	reservedAt float64   // its unspent reservation reaches from this virtual time to the present one
	activeIn   int64     // the last round in which it got a reservation, or spent reserved bytes
	activeAt   time.Time // the scheduler's lastFetch at that moment
	regular    bool      // what isRegular said when its present caller came

	index   int   // in the queue, or -1
	arrival int64 // the sequence number of the caller in the queue
	joined  int64 // the round in which that caller came
}

func newFlow(s *Share, weight int) flow {
	// Its first request cannot be the end of a large write, so one message is enough.
	return flow{share: s, weight: int64(weight), epoch: -1, reservedIn: never, activeIn: never, index: -1, messages: 1}
}

func (f *flow) queued() bool { return f.index >= 0 }

// pay counts n bytes against f.
func (f *flow) pay(n int64) { f.virtualFinish += float64(n) / float64(f.weight) }

// spendCredit pays for a part of what f has got since its last turn in the queue. It is called at such a turn, before
// bytes are reserved for f. At any other time, f would spend the bytes that are reserved for the others.
func (f *flow) spendCredit() {
	paid := min(int64(f.credit), f.sinceTurn/creditDivisor)
	f.credit, f.sinceTurn = f.credit-float64(paid), 0
	f.pay(-paid)
}

// noteGrant records a grant of n bytes to the present caller.
func (f *flow) noteGrant(n int64) {
	switch {
	case f.asked > maxMessage:
		f.messages = 0
	case n > 0 && !f.cutShort:
		f.messages++
	}
	f.lastGrant, f.cutShort = n, n < f.asked
}

// sendsMessages reports whether f sends one message after another. One alone may be the end of a large write.
func (f *flow) sendsMessages() bool { return f.messages > 1 }
