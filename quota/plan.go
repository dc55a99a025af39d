package quota

import (
	"fmt"
	"time"

	"github.com/throttle/throttle/internal/units"
)

// A unit is the length of a plan's period.
type unit string

const (
	hour  unit = "hour"
	day   unit = "day"
	week  unit = "week"
	month unit = "month"
)

// A Plan is a number of bytes for each hour, day, week or month, made by [Parse].
//
// A *Plan is a flag.Value and a pflag.Value, and loads from a string in JSON, YAML or TOML. The zero Plan is unset: it is
// saved as an empty string, loads as unset, and is an error for [Open]. Compare plans by String, and not with ==.
type Plan struct {
	size  int64
	unit  unit
	first int // how many days after Monday a week begins, or after the 1st a month
	zone  *time.Location
	local bool // no zone was named
}

// end returns when the period that t is in ends.
func (p Plan) end(t time.Time) time.Time {
	t = t.In(p.zone)
	y, m, d := t.Date()
	switch p.unit {
	case hour: // by subtraction, because an hour on the wall clock can occur twice
		return t.Add(time.Hour - time.Duration(t.Minute()*60+t.Second())*time.Second - time.Duration(t.Nanosecond()))
	case day:
		d++
	case week:
		d += 7 - (int(t.Weekday()-time.Monday)-p.first+14)%7
	case month:
		if d >= p.firstDayOf(y, m) {
			m++
		}
		d = p.firstDayOf(y, m)
	}
	return startOfDay(y, m, d, t.Location())
}

// firstDayOf returns the day on which a period begins in a month. A month that lacks the plan's day uses its last.
func (p Plan) firstDayOf(y int, m time.Month) int {
	return min(p.first+1, time.Date(y, m+1, 0, 0, 0, 0, 0, time.UTC).Day())
}

// startOfDay returns the first moment of a day. Where daylight saving skips midnight, time.Date may return one of the day
// before.
func startOfDay(y int, m time.Month, d int, zone *time.Location) time.Time {
	t := time.Date(y, m, d, 0, 0, 0, 0, zone)
	if t.Day() == time.Date(y, m, d-1, 0, 0, 0, 0, time.UTC).Day() {
		_, t = t.ZoneBounds()
	}
	return t
}

// String returns the plan in a form that [Parse] reads back, such as "1TB/month from 15 TZ=UTC", or "" if it is unset.
func (p Plan) String() string {
	if p.IsZero() {
		return ""
	}
	text := units.FormatSize(p.size) + "/" + string(p.unit)
	switch {
	case p.first > 0 && p.unit == week:
		text += fmt.Sprint(" from ", time.Weekday((p.first+1)%7))
	case p.first > 0:
		text += fmt.Sprint(" from ", p.first+1)
	}
	if !p.local {
		text += " TZ=" + p.zone.String()
	}
	return text
}

// IsZero reports whether p is unset. YAML packages ask it for omitempty.
func (p Plan) IsZero() bool { return p.size == 0 }

// Set parses s into p, as a flag.Value does. On error p is unchanged.
func (p *Plan) Set(s string) error {
	parsed, err := Parse(s)
	if err == nil {
		*p = parsed
	}
	return err
}

// Type returns "plan", which pflag shows in its help.
func (*Plan) Type() string { return "plan" }

// MarshalText returns the text of String.
func (p Plan) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText parses text into p, as [Parse] does. No text at all makes p unset.
func (p *Plan) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*p = Plan{}
		return nil
	}
	return p.Set(string(text))
}

// UnmarshalYAML reads a scalar as UnmarshalText does, and refuses anything else. It is for gopkg.in/yaml.v3 and its
// relatives, which would otherwise load a mapping as an unset plan.
func (p *Plan) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if err := unmarshal(&text); err != nil {
		return fmt.Errorf(`quota: write the plan as one string, such as "500GB/month": %w`, err)
	}
	return p.UnmarshalText([]byte(text))
}
