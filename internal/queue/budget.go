package queue

import (
	"math"
	"time"
)

// SpareTime is how much of its rate a budget sets aside for the path that takes no lock and reads no clock.
const SpareTime = 100 * time.Microsecond

// A Budget is the arithmetic of one algorithm. It has no lock and reads no clock: a Queue calls Advance, and every
// other method then acts at that time.
type Budget interface {
	// Advance moves to now, a time that starts at zero and stands still during a pause. If late is positive, a
	// waiter has been due for that long.
	Advance(now, late time.Duration)
	// Grant takes n bytes for r. If wait is positive, r is not served yet and asks again after that long; n is then
	// zero, or an instalment on a Whole request.
	Grant(r Request) (n int64, wait time.Duration)
	// Charge takes n bytes, going into debt if it must.
	Charge(n int64)
	// Refund gives n bytes back, up to one burst.
	Refund(n int64)
	// SetRate changes the rate from now on.
	SetRate(rate int64)
	// Burst is the most that the budget saves up.
	Burst() int64
	// Saved is how much could be granted at once.
	Saved() int64
	// Spare is how much may be granted without a call of Grant, to be charged after the next Advance.
	Spare() int64
	// Rested reports whether the budget has at least what it started with.
	Rested() bool
	// Status tells what a request for nothing would meet.
	Status() Status
}

// A Chunker is a Budget that has a chunk of its own.
type Chunker interface {
	// Chunk returns what to use in place of the usual chunk. It may change in a call of Update.
	Chunk(usual int64) int64
}

// An OverflowKeeper is a Budget that lets a call with a long latency earn more than the burst.
type OverflowKeeper interface {
	// RestoreOverflow takes back what was lost above the burst in the last d.
	RestoreOverflow(d time.Duration)
	// OverflowTime is how much of its rate the budget can save in that way.
	OverflowTime() time.Duration
}

// A Lender is a Budget that makes callers wait for long, and so lends to those that go Ahead.
type Lender interface {
	// MostLent returns how far those may get ahead of the other callers.
	MostLent() int64
}

// A Status tells whether a budget holds up even the callers that ask for nothing.
type Status int

// The statuses.
const (
	Settled   Status = iota // it does not
	Unsettled               // it may, as for an unpaid charge, so they have to call Grant
	Paused                  // it grants nothing
)

// A Request is what the first caller in line asks of a Budget.
type Request struct {
	N       int64 // zero, unless Whole, asks only that charges be paid
	Chunk   int64 // the grant to wait for, if N is more; also the largest while Crowded
	Whole   bool  // all N are wanted, however long that takes
	Crowded bool  // others are waiting behind it
	Ahead   bool  // and it is a stream that sends little
}

// Least is the smallest grant that is worth waking the caller for.
func (r Request) Least() int64 {
	if r.Whole {
		return r.N
	}
	return min(r.N, r.Chunk)
}

// Fit is the size of the grant when available, which is at least Least, can be had.
func (r Request) Fit(available int64) int64 {
	if r.Crowded {
		return r.Least()
	}
	return min(r.N, available)
}

// boundless stands in for the budget while the rate is Unlimited.
type boundless struct{ Budget }

func (boundless) Grant(r Request) (int64, time.Duration) { return r.N, 0 }
func (boundless) Charge(int64)                           {}
func (boundless) Refund(int64)                           {}
func (boundless) Burst() int64                           { return math.MaxInt64 }
func (boundless) Saved() int64                           { return math.MaxInt64 }
func (boundless) Spare() int64                           { return math.MaxInt64 }
func (boundless) Rested() bool                           { return true }
func (boundless) Status() Status                         { return Settled }
