package sys

import "time"

// A Reading is what the kernel has measured on a TCP connection. The counts are since it was opened, and may wrap.
type Reading struct {
	RTT        time.Duration // a moving average, from the acknowledgements of what was sent
	MinRTT     time.Duration // the least of those in the last minutes
	ReceiveRTT time.Duration // the receiver's own estimate, or zero
	// ReceiveUntimed says that ReceiveRTT will stay zero: the connection has no TCP timestamps, and Linux is before 6.2.
	ReceiveUntimed bool

	Acked, Received             int64 // bytes
	SegmentsIn, DataSegmentsOut uint32
}
