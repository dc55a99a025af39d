package sys

import "time"

// longestRTT bounds what a windowTimer reports. A peer that has nothing to send takes any time to fill a window, and
// shaping would size the buffer by that time, and wait as long before it looks again.
const longestRTT = time.Second

// A windowTimer estimates a receiver's round trip by the time that the peer takes to fill the advertised window. Without
// TCP timestamps the kernel does the same in tcp_rcv_rtt_measure, but keeps only the least result, which shows no queue.
//
// The estimate is right while the window holds the peer back, as it does once a limit is reached. For a peer that is
// slower than that it is too long. Shaping then allows a larger window, and package nice gives way, so both err to the
// safe side. It has no lock and reads no clock.
type windowTimer struct {
	// short is for a caller that takes any rise for a queue. It leaves out the end of each window, whose arrival varies
	// with the peer's bursts and with delayed acknowledgements. Shaping cannot use that: it follows the least estimate.
	short bool

	rtt   time.Duration // of the last window that was filled
	start time.Duration // when the present window was seen
	end   int64         // the count of received bytes that fills it
	last  progress
}

// progress is the state of a receiver at one time.
type progress struct {
	at, arrived     time.Duration // of the reading, and of the last bytes
	received        int64
	window, segment int
}

// update returns the estimate, which is zero until there is one.
func (w *windowTimer) update(now progress) time.Duration {
	last := w.last
	w.last = now
	switch {
	case last.received == 0: // the peer had not begun to send
	case now.received+int64(now.window) < w.end:
		w.rtt = 0 // it was smaller than it seemed, since the kernel gives the window as of its last acknowledgement
	case now.received < w.end:
		return min(max(w.rtt, now.at-w.start), longestRTT)
	case w.end > last.received:
		// The window was filled between two readings, which may be further apart than a round trip.
		part := float64(w.end-last.received) / float64(now.received-last.received)
		w.rtt = min(last.at+time.Duration(part*float64(max(0, now.arrived-last.at)))-w.start, longestRTT)
	default:
		w.rtt = 0 // it was closed, so the peer was waiting for the reader and not for the path
	}
	margin := now.segment - 1 // a sender leaves less than a segment unused
	if w.short {
		margin = 2*now.segment + now.window/8
	}
	w.start, w.end = now.at, now.received+int64(now.window-margin)
	return w.rtt
}
