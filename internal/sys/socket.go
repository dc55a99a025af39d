package sys

import "time"

// An option is a socket option that holds an int.
type option int

const (
	maxPacingRate   option = iota // SO_MAX_PACING_RATE
	notSentLowWater               // TCP_NOTSENT_LOWAT
	receiveBuffer                 // SO_RCVBUF. The kernel doubles what is set, and reports the double
	receiveLowWater               // SO_RCVLOWAT
	bufferLock                    // SO_BUF_LOCK, from Linux 5.14
	windowClamp                   // TCP_WINDOW_CLAMP
	protocol                      // SO_PROTOCOL
)

// receiveLock is the bit of bufferLock that turns the kernel's autotuning of the receive buffer off.
const receiveLock = 2

// A socket is the kernel's side of a TCP connection.
type socket interface {
	get(option) (value int, ok bool)
	set(o option, value int) (ok bool)
	info() (tcpInfo, bool)
	// unread returns how many received bytes are waiting.
	unread() int
}

// tcpInfo is the part of TCP_INFO that the policies use.
type tcpInfo struct {
	sendSegment, receiveSegment int
	allowedSegment              int // the largest that we told the peer it may send
	unsent                      int
	minRTT                      time.Duration
	receiveRTT                  time.Duration // the receiver's own estimate, which includes the queues on the path
	windowRTT                   time.Duration // that of a windowTimer, which it is without TCP timestamps
	untimed                     bool          // there will be no such estimate: no TCP timestamps, and Linux before 6.2
}

// queueing reports whether the round trip has grown by more than a quarter, so that more bytes would only lengthen a
// queue on the path.
func (i tcpInfo) queueing() bool { return i.receiveRTT > i.minRTT+i.minRTT/4 }
