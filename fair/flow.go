package fair

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/callsize"
)

// never is a round that is long past at any time.
const never = math.MinInt64 / 2

// A flow is the scheduler's record of a share.
type flow struct {
	share         *Share
	weight        int64
	virtualFinish float64
	epoch         int64   // virtualFinish is valid only while this is the scheduler's epoch
	arrears       float64 // bytes that it missed beyond its lag, and gets back a little with each turn
	credit        int64   // what is left of the bytes that a new share may send ahead without their being counted
	sinceTurn     int64   // bytes granted since its last turn in the queue

	asked     int64 // by its present caller
	most      int64 // the size of its turn when that caller came; the turn may shrink in the queue, but not grow
	least     int64 // the interrupt.Caller.Least of that caller
	overtaken int64 // bytes of the share that went ahead while that caller waited
	lastGrant int64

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
	return flow{share: s, weight: int64(weight), epoch: -1, reservedIn: never, activeIn: never, index: -1, credit: callsize.Credit}
}

func (f *flow) queued() bool { return f.index >= 0 }

// pay counts n bytes against f.
func (f *flow) pay(n int64) { f.virtualFinish += float64(n) / float64(f.weight) }

// collectArrears pays for a part of what f has got since its last turn in the queue. It is called at such a turn, before
// bytes are reserved for f. At any other time, f would spend the bytes that are reserved for the others.
func (f *flow) collectArrears() {
	paid := min(int64(f.arrears), f.sinceTurn/arrearsDivisor)
	f.arrears, f.sinceTurn = f.arrears-float64(paid), 0
	f.pay(-paid)
}
