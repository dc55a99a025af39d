package limit

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/timetable"
)

// parseLimit reads a rate, in which a bare number is bytes as in pv, or a timetable.
func parseLimit(text string) (*timetable.Timetable, error) {
	if rate, err := throttle.ParseRate(text); err == nil {
		text = rate.String()
	}
	table, err := timetable.Parse(text)
	return table, errors.Unwrap(err)
}

// A plan is the present timetable, and the later ones that a rate file brings.
type plan struct {
	table   *timetable.Timetable // nil if the job names no limit, which under a shared total is not the same as off
	changes <-chan *timetable.Timetable
}

func (f *Flags) plan() (p plan, err error) {
	switch err = exclusive(f.flags, "rate", "rate-file"); {
	case err != nil:
	case f.flags.Changed("rate-file"):
		f.file = &rateFile{path: f.rateFile, changes: make(chan *timetable.Timetable)}
		return f.file.watch()
	case f.flags.Changed("rate"):
		p.table, err = parseLimit(f.rate)
	}
	return p, err
}

// firstRate returns the rate to make a limiter with.
func (p plan) firstRate() throttle.Rate {
	rate, _ := p.table.At(time.Now())
	return cmp.Or(rate, throttle.Unlimited)
}

// start applies what holds now to set, and then has that follow the plan.
func (p plan) start(set limitSet) error {
	rate, paused := p.table.At(time.Now())
	switch {
	case p.table == nil:
		set.show(rate, false)
		return nil
	case paused:
		set.Pause()
	default:
		if err := set.SetRate(rate); err != nil {
			return err
		}
	}
	go p.steer(set)
	return nil
}

// steer applies each timetable to target until the next one comes. It never returns.
func (p plan) steer(target timetable.Target) {
	table := p.table
	for {
		ctx, cancel := context.WithCancel(context.Background())
		next := make(chan *timetable.Timetable, 1)
		go func() {
			next <- <-p.changes
			cancel()
		}()
		err := table.Apply(ctx, target)
		if ctx.Err() == nil {
			console.Warn(err)
		}
		table = <-next
	}
}

// A limitSet is the limits that follow one plan, as a timetable.Target whose changes are announced.
type limitSet struct {
	names     []string
	limits    map[string]*Limit
	announcer *announcer
}

func (s limitSet) SetRate(rate throttle.Rate) error {
	for _, name := range s.names {
		if err := s.limits[name].SetRate(rate); err != nil {
			return err
		}
	}
	s.show(rate, false)
	return nil
}

func (s limitSet) Pause() {
	for _, name := range s.names {
		s.limits[name].Pause()
	}
	s.show(0, true)
}

func (s limitSet) Resume() {
	for _, name := range s.names {
		s.limits[name].Resume()
	}
}

func (s limitSet) show(rate throttle.Rate, paused bool) {
	for _, name := range s.names {
		s.announcer.show(name, min(rate, s.limits[name].ceiling), paused)
	}
}
