package fair

import "math"

// A flow is the scheduler's record of a share.
type flow struct {
	share         *Share
	weight        int64
	virtualFinish float64
	epoch         int64 // virtualFinish is valid only while this is the scheduler's epoch
	lastGrant     int64
	minGrant      int64 // interrupt.MinGrant of its present caller

	round      int64   // the last round in which it had a reservation
	reservedAt float64 // its unspent reservation reaches from this virtual time to the present one
	regular    bool    // it had a reservation in the last regularRounds rounds

	index   int   // in the queue, or -1
	asked   int64 // by the caller in the queue
	arrival int64 // that caller's sequence number
	joined  int64 // the round in which that caller came
}

func newFlow(s *Share, weight int) flow {
	return flow{share: s, weight: int64(weight), epoch: -1, round: math.MinInt64 / 2, index: -1}
}

func (f *flow) queued() bool { return f.index >= 0 }

// pay counts n bytes against f.
func (f *flow) pay(n int64) { f.virtualFinish += float64(n) / float64(f.weight) }
