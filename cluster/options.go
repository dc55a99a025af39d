package cluster

import (
	"fmt"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/queue"
)

const defaultTimeout = 150 * time.Millisecond

// An Option changes how [New] makes a limiter.
type Option func(*settings) error

type settings struct {
	fallback throttle.Rate
	timeout  time.Duration // zero unless it was given
	report   func(Status)
}

// WithFallback sets the rate of a node that has never reached Redis, up to the configured one. The default is a
// tenth of that, or 1 MB/s if it is [throttle.Unlimited].
func WithFallback(rate throttle.Rate) Option {
	return func(s *settings) error {
		if err := queue.CheckRate(rate); err != nil {
			return fmt.Errorf("fallback %w", err)
		}
		s.fallback = rate
		return nil
	}
}

// WithTimeout sets how late a reply may be before the node goes on alone. That is on top of twice the recent round
// trip. The default is 150 ms, and 2.5 s more until Redis has answered once.
func WithTimeout(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return fmt.Errorf("timeout %v is not positive; give a longer one, or leave it out for %v", d, defaultTimeout)
		}
		s.timeout = d
		return nil
	}
}

// WithReport has report called with the first status, and whenever the rate, its source, the pause or the cause of
// trouble changes, or Redis has lost what was stored. Calls come one at a time, and the node cannot renew its lease
// during one.
func WithReport(report func(Status)) Option {
	return func(s *settings) error {
		s.report = report
		return nil
	}
}

// A Status is what a node knows of the shared limit.
type Status struct {
	Rate   throttle.Rate // of all nodes together
	Share  throttle.Rate // the most that this node may use
	Paused bool
	// Offline is set while Redis is slow or away, and the node goes on alone at Share.
	Offline bool
	// Err says why the node is offline. If it is set without Offline, Redis refuses, and Take fails with it.
	Err error
	// Overridden is set if Rate comes from [Limiter.SetRate], and not from the configured rates of the nodes.
	Overridden bool
	// Lost is set in one call of the function of [WithReport] when Redis has lost a stored rate or pause, as by a restart
	// without persistence. The node has then stored both again, unless they were changed since.
	Lost bool
}

// A reportedStatus is the part of a Status whose changes are reported.
type reportedStatus struct {
	rate            throttle.Rate
	overridden      bool
	paused, offline bool
	cause           string
}

func (s Status) reported() reportedStatus {
	return reportedStatus{s.Rate, s.Overridden, s.Paused, s.Offline, rootCause(s.Err)}
}
