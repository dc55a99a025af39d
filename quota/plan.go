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
	days  unit = "days"
)

// A Plan is a number of bytes for each hour, day, week, month or number of days, made by [Parse].
//
// A *Plan is a flag.Value and a pflag.Value, and loads from a string in JSON, YAML or TOML. The zero Plan is unset: it is
// saved as an empty string, loads as unset, and has [Open] use the plan of the file. Compare plans by String, and not with ==.
type Plan struct {
	size  int64
	unit  unit
	first int       // how many days after Monday a week begins, or after the 1st a month
	days  int       // of a period, if that is the unit
	start time.Time // the first day of any such period, in UTC; zero until the plan is stored, unless it was given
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
	case days:
		elapsed := int((time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix() - p.start.Unix()) / (24 * 60 * 60))
		d += p.days - (elapsed%p.days+p.days)%p.days
	}
	return startOfDay(y, m, d, t.Location())
}

func (p Plan) lacksDate() bool { return p.unit == days && p.start.IsZero() }

// dated gives p a first day if it lacks one: that of the stored plan if their periods are equally long, or else today.
func (p Plan) dated(stored Plan, now time.Time) Plan {
	switch {
	case !p.lacksDate():
	case stored.days == p.days:
		p.start = stored.start
	default:
		y, m, d := now.In(p.zone).Date()
		p.start = time.Date(y, m, d, 0, 0, 0, 0, time.UTC)
	}
	return p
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
	return units.FormatSize(p.size) + "/" + p.calendar()
}

// calendar returns the part of String that says when the periods begin.
func (p Plan) calendar() string {
	text := string(p.unit)
	switch {
	case p.lacksDate():
		text = fmt.Sprint(p.days, text)
	case p.unit == days:
		text = fmt.Sprint(p.days, text, " from ", p.start.Format(time.DateOnly))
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
