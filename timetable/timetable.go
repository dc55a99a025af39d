// Package timetable changes a limiter's rate by the time of day and the day of the week.
package timetable

import (
	"cmp"
	"context"
	"fmt"
	"sort"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
)

const minutesPerDay = 24 * 60

// A Timetable gives a rate, or a pause, for every moment of the week. It is made by [Parse], or loaded from text by
// encoding/json and its like. A nil or zero Timetable limits nothing.
type Timetable struct {
	text  string // as it was written, on one line and without comments
	slots []slot // by minute
	zone  *time.Location
}

// A slot holds from its minute of the week, counted from Sunday, until the next slot.
type slot struct {
	minute int
	value
}

type value struct {
	rate   throttle.Rate
	paused bool
}

// At returns what applies at an instant, going by the wall clock in the timetable's zone. During a pause the rate is
// zero, which no limiter accepts.
func (t *Timetable) At(instant time.Time) (rate throttle.Rate, paused bool) {
	if t == nil || len(t.slots) == 0 {
		return throttle.Unlimited, false
	}
	instant = instant.In(t.zone)
	minute := int(instant.Weekday())*minutesPerDay + instant.Hour()*60 + instant.Minute()
	next := sort.Search(len(t.slots), func(i int) bool { return t.slots[i].minute > minute })
	s := t.slots[(next+len(t.slots)-1)%len(t.slots)]
	return s.rate, s.paused
}

// A Target is a limiter whose rate can be set. For a timetable with a pause it also needs the methods Pause and Resume,
// which may return an error.
type Target interface{ SetRate(throttle.Rate) error }

// Apply controls target until ctx ends, and then returns the error of ctx and leaves target as it is. It returns sooner
// if target fails, or if it cannot pause and the timetable does.
//
// Apply sets the present value at once and then each new one, so a rate set by hand lasts until the value changes. It
// looks at the wall clock every second, so daylight saving, a suspend or a clock that is set makes it miss nothing.
func (t *Timetable) Apply(ctx context.Context, target Target) error {
	return cmp.Or(t, new(Timetable)).apply(ctx, target, time.Now)
}

func (t *Timetable) apply(ctx context.Context, target Target, now func() time.Time) error {
	pause, resume := pauser(target)
	for _, s := range t.slots {
		if s.paused && pause == nil {
			return fmt.Errorf("timetable: %T has no Pause and Resume; write a low rate in place of pause", target)
		}
	}
	change := func(from, to value) error {
		if to.paused {
			return pause()
		}
		if err := target.SetRate(to.rate); err != nil {
			return err
		}
		// The target may be paused at the start too. Resume after SetRate, so that nothing leaves at the old rate.
		if resume != nil && from.rate == 0 {
			return resume()
		}
		return nil
	}
	var last value
	for ctx.Err() == nil {
		var v value
		at := now()
		v.rate, v.paused = t.At(at)
		if v != last {
			if err := change(last, v); err != nil {
				return fmt.Errorf("timetable: %w", err)
			}
			last = v
		}
		if len(t.slots) <= 1 {
			<-ctx.Done()
		}
		_ = clock.Sleep(ctx, time.Second-time.Duration(at.Nanosecond()))
	}
	return ctx.Err()
}

func pauser(target Target) (pause, resume func() error) {
	switch p := target.(type) {
	case interface {
		Pause()
		Resume()
	}:
		return func() error { p.Pause(); return nil }, func() error { p.Resume(); return nil }
	case interface {
		Pause() error
		Resume() error
	}:
		return p.Pause, p.Resume
	}
	return nil, nil
}
