package limit

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// rejoinEvery is how often an idle node calls Redis while a stored rate applies. After 50 s without a call, it could no
// longer tell that Redis has lost that rate.
const rejoinEvery = 20 * time.Second

// A redisWatch is a sharedWatch that also warns when Redis has lost a setting.
type redisWatch struct {
	*sharedWatch
	overridden atomic.Bool
}

// report takes a status that came from Redis.
func (w *redisWatch) report(s cluster.Status) {
	w.overridden.Store(s.Overridden)
	switch {
	case s.Lost:
		console.Warn(fmt.Errorf("%s: Redis has lost what throttle set stored; going on with the limit %s",
			w.title, describeLimit(s.Rate, s.Paused, w.lines)))
	case s.Rate == throttle.Unlimited && !s.Overridden && !s.Paused && !w.ownLimit:
		w.warnOnce(nothingLimited)
	}
}

// run looks at lim at each tick. It ignores errors, since the node reports them.
func (w *redisWatch) run(ticks <-chan time.Time, lim *cluster.Limiter) {
	lastCall := time.Now()
	for now := range ticks {
		var state cluster.Snapshot
		switch {
		case w.inUse(lim.Stats()):
			state, _ = lim.Inspect(context.Background())
			lastCall = now
		case w.overridden.Load() && now.Sub(lastCall) >= rejoinEvery:
			ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond) // a pause would hold it
			_, _ = lim.Take(ctx, 0)
			cancel()
			lastCall = now
		}
		w.compare(state.Rate, state.HighestConfigured)
	}
}
