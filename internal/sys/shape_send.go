package sys

import (
	"math"
	"time"

	"github.com/throttle/throttle/internal/facts"
)

const (
	// headroom lets a connection catch up after a delay, and covers the TCP headers, which pacing counts.
	headroom = 1.1
	// backlogTime is how much of its rate a connection may have waiting in the kernel. What waits there leaves at once
	// when a stalled receiver goes on.
	backlogTime = 20 * time.Millisecond
	// drainTime is the longest that pacing may hold a large write, or a backlog from before a cut in the rate. A write
	// that is blocked behind it cannot see the rate rise again.
	drainTime = 500 * time.Millisecond
	// minPace sends the largest packet, of 64 KiB, in drainTime. The kernel fixes the wait after a packet when it sends
	// it, and takes up a higher pace only at the next acknowledgement. So a rise can wait for one packet, the backlog
	// and one more packet. At 100 B/s, one packet alone would take ten minutes.
	minPace = float64(64 << 10 * time.Second / drainTime)
	// recordOverhead is the most that TLS adds to one write.
	recordOverhead = 64
)

// A sender paces a connection at the whole limit, since it may be the only busy one, and keeps its backlog small.
type sender struct {
	socket
	layered       bool // the bytes pass through TLS or the like after they are counted
	pace, backlog setting
}

// A setting is an option that is set only when its value changes notably.
type setting struct {
	option
	value float64 // zero until it is set
}

func (s *setting) update(to socket, value, tolerance float64) {
	value = min(value, math.MaxInt32)
	if math.Abs(value-s.value) > s.value*tolerance && to.set(s.option, int(value)) {
		s.value = value
	}
}

// reset gives the option the value that means none, unless it was never set.
func (s *setting) reset(to socket, none int) {
	if s.value != 0 && to.set(s.option, none) {
		s.value = 0
	}
}

func newSender(s socket, layered bool) *sender {
	return &sender{socket: s, layered: layered, pace: setting{option: maxPacingRate}, backlog: setting{option: notSentLowWater}}
}

func (*sender) interval() time.Duration { return backlogTime }

func (s *sender) adjust(limit int64, recent traffic) bool {
	info, ok := s.info()
	if limit == facts.Unlimited || !ok {
		s.pace.reset(s, -1)
		s.backlog.reset(s, 0)
		return false
	}
	pace := float64(limit) * headroom
	if s.layered && recent.bytes > 0 {
		pace *= 1 + float64(recent.calls*recordOverhead)/float64(recent.bytes)
	}
	pace = max(pace, minPace, float64(info.unsent+recent.next)/drainTime.Seconds())
	if pace < math.MaxInt32 {
		s.pace.update(s, pace, 0.02)
	} else {
		s.pace.reset(s, -1)
	}
	s.backlog.update(s, max(recent.rate(limit)*backlogTime.Seconds(), float64(2*info.sendSegment)), 0.25)
	return s.pace.value != 0
}
