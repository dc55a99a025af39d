package nice

import (
	"fmt"
	"time"

	"github.com/throttle/throttle"
)

const defaultFloor = 10 * throttle.KB

// An Option changes how [New] makes a limiter.
type Option func(*settings) error

type settings struct {
	target time.Duration // zero for that of the path
	floor  throttle.Rate // zero for the default
}

// WithTarget sets the queueing delay above which the rate falls. The default is 10 ms, and down to 3 ms for a watched
// connection whose round trip is under 20 ms. The noise of the path is measured and added, so few programs need this.
func WithTarget(queueing time.Duration) Option {
	return func(s *settings) error {
		if queueing <= 0 {
			return fmt.Errorf("target %v is not positive; give a delay such as 25ms, or leave it out for %v",
				queueing, defaultTarget)
		}
		s.target = queueing
		return nil
	}
}

// WithFloor sets the rate that is kept however busy the link is. The default is 10 kB/s.
func WithFloor(r throttle.Rate) Option {
	return func(s *settings) error {
		if r <= 0 || r == throttle.Unlimited {
			return fmt.Errorf("floor %d is out of range; give a rate of at least 1, or leave it out for %v",
				int64(r), throttle.Rate(defaultFloor))
		}
		s.floor = r
		return nil
	}
}
