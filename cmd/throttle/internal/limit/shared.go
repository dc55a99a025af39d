package limit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/local"
)

const (
	// inspectEvery is how often a job that uses a shared total looks at its state.
	inspectEvery = 500 * time.Millisecond
	// renewEvery is how often an idle one does. After 50 s without a call, it could no longer restore what Redis has lost.
	renewEvery = 20 * time.Second
)

// totalTitles names those who share each total.
var totalTitles = map[string]string{copying: "copies and proxy up", up: "copies and proxy up", down: "proxy down"}

// A sharedLimiter is a *cluster.Limiter or a *local.Limiter.
type sharedLimiter interface {
	throttle.Limiter
	Stats() throttle.Stats
	Rate() throttle.Rate
	SetConfiguredRate(throttle.Rate) error
	SetRate(throttle.Rate) error
	ResetRate() error
	Pause() error
	Resume() error
}

// A sharedState is what a file or Redis holds for one total. Redis has no lists of members.
type sharedState = local.Snapshot

// A sharedLimit is a job's part in a total that is shared through a file or Redis. It warns when that total is not the
// one that the user is likely to expect.
type sharedLimit struct {
	limiter  sharedLimiter
	name     string // the key or the path
	title    string
	lines    bool // the limit is in lines
	ownLimit bool // the command line has a limit, or says that there is none

	inspect  func() (sharedState, error)
	announce func(state string) // shows that an idle job is still there; nil for Redis
	leave    func(context.Context) error

	configured      atomic.Int64
	said            sync.Map      // the texts that warnOnce has printed
	lowest, highest throttle.Rate // at the last look
}

func (s *sharedLimit) configure(rate throttle.Rate) error {
	s.configured.Store(int64(rate))
	return s.limiter.SetConfiguredRate(rate)
}

// watch looks at the total now, and goes on doing so for as long as the program runs.
func (s *sharedLimit) watch(l *Limit) {
	s.look()
	go s.lookAtEach(time.Tick(inspectEvery))
	if s.announce == nil {
		return
	}
	go func() {
		for ticks := time.Tick(pollEvery); ; <-ticks {
			switch {
			case l.rateIsPaused():
				s.announce("paused")
			case l.waitsForQuota():
				s.announce("quota")
			default:
				s.announce("idle")
			}
		}
	}()
}

func (s *sharedLimit) lookAtEach(ticks <-chan time.Time) {
	moved, last := int64(0), time.Now()
	for now := range ticks {
		stats := s.limiter.Stats()
		if inUse := stats.Bytes != moved || stats.Waiting > 0; inUse || now.Sub(last) >= renewEvery {
			moved, last = stats.Bytes, now
			s.look()
		}
	}
}

// look ignores a failure, since the limiter reports that.
func (s *sharedLimit) look() {
	state, err := s.inspect()
	if err != nil {
		return
	}
	describe := func(rate throttle.Rate) string { return describeLimit(rate, false, s.lines) }
	switch configured := throttle.Rate(s.configured.Load()); {
	case state.Overridden && configured > 0 && state.Rate > configured:
		s.warnOnce(fmt.Sprintf("the rate %s from throttle set applies in place of this job's %s; --cap gives a job a ceiling",
			describe(state.Rate), describe(configured)))
	case (state.Rate == 0 || state.Rate == throttle.Unlimited) && !state.Overridden && !state.Paused && !s.ownLimit:
		s.warnOnce("no rate is stored, so nothing is limited; give -L, or store a rate with throttle set")
	case state.HighestConfigured > 0 && state.HighestConfigured == s.highest && state.Rate == s.lowest:
		// A difference has to be seen twice, because jobs that follow one timetable do not change at the same instant.
		s.warnOnce(fmt.Sprintf("its jobs have different limits, from %s to %s; the lowest applies to all of them together",
			describe(s.lowest), describe(s.highest)))
	}
	s.lowest, s.highest = state.Rate, state.HighestConfigured
}

func (s *sharedLimit) warnOnce(text string) {
	if _, said := s.said.LoadOrStore(text, true); !said {
		console.Warn(fmt.Errorf("%s: %s", s.title, text))
	}
}
