package quota

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/internal/zone"
)

const (
	maxText = 256
	maxDays = 3660
	maxSize = 1_000_000_000_000_000
)

var (
	// The groups are the size, the period after a word such as "per", the period as an adverb, and the rest.
	planPattern = regexp.MustCompile(`(?i)^(.*?)(?:(?: ?/ ?| (?:per|an?|each|every) )((?:\d+[ -]?)?[^ ,;]*)| (hourly|daily|weekly|monthly)\b)[ ,;]*(.*?)[ ,;]*$`)
	daysPattern = regexp.MustCompile(`(?i)^(\d{1,9})[ -]?(?:d|days?)$`)
	fromPattern = regexp.MustCompile(`(?i)^from (?:the |day )?(?:(\d{1,9})(?:st|nd|rd|th|\.)?|([a-z]{3,}))$`)

	unitNames = map[string]unit{
		"h": hour, "hr": hour, "hour": hour, "hourly": hour,
		"d": day, "day": day, "daily": day,
		"w": week, "wk": week, "week": week, "weekly": week,
		"mo": month, "mon": month, "month": month, "monthly": month,
	}
)

// Parse reads a plan such as "500GB/month", "20GiB/day TZ=UTC", "1TB per month from the 15th" or "20GB/28days from 2026-01-05".
//
// The size is written as [throttle.ParseRate] describes, and is at most 1 PB. The period is an hour, a day, a week, a
// month or a number of days. A week begins on Monday and a month on the 1st, unless "from" names another day; a month that
// lacks that day uses its last. A number of days begins on the day on which the plan is first stored, unless "from" names a
// date. Periods follow local time, unless a word such as "TZ=Europe/Berlin" names a zone.
func Parse(s string) (Plan, error) {
	if len(s) > maxText {
		return Plan{}, fmt.Errorf("quota: plan %.20q... is too long: %d bytes, and the most is %d", s, len(s), maxText)
	}
	p, err := parse(units.Tidy(s))
	if err != nil {
		return Plan{}, fmt.Errorf("quota: plan %q: %w", s, err)
	}
	return p, nil
}

func parse(s string) (p Plan, err error) {
	if s, p.zone, err = zone.Cut(s, time.LoadLocation); err != nil {
		return p, err
	}
	if p.local = p.zone == time.Local; p.local {
		if p.zone, err = zone.Local(); err != nil {
			return p, err
		}
	}
	m := planPattern.FindStringSubmatch(s)
	if m == nil {
		return p, errors.New("write a size and a period, such as 500GB/month")
	}
	if p.size, err = units.ParseSize(m[1]); err != nil {
		return p, err
	}
	if p.size > maxSize {
		return p, errors.New("it is too large; the most is 1PB")
	}
	if number := daysPattern.FindStringSubmatch(m[2]); number != nil {
		return parseDays(p, number[1], m[4])
	}
	if p.unit = unitNames[strings.ToLower(m[2]+m[3])]; p.unit == "" {
		return p, fmt.Errorf("unknown period %q; write hour, day, week, month or a number of days such as 28days", m[2])
	}
	if m[4] != "" {
		p.first, err = parseFirstDay(p.unit, m[4])
	}
	return p, err
}

// parseDays completes p with a number of days, and text such as "from 2026-01-05".
func parseDays(p Plan, number, from string) (_ Plan, err error) {
	p.unit = days
	if p.days, _ = strconv.Atoi(number); p.days < 1 || p.days > maxDays {
		return p, fmt.Errorf("a period has from 1 to %d days", maxDays)
	}
	if from == "" {
		return p, nil
	}
	if p.start, err = time.Parse("from 2006-1-2", strings.ToLower(from)); err != nil || p.start.Year() < 1970 {
		return p, fmt.Errorf(`%q is not understood; a number of days begins on a date, as in "from 2026-01-05" for 5 January`, from)
	}
	return p, nil
}

// parseFirstDay returns Plan.first for text such as "from 15".
func parseFirstDay(u unit, text string) (int, error) {
	m := fromPattern.FindStringSubmatch(text)
	switch {
	case m == nil:
		return 0, fmt.Errorf(`%q is not understood; only a day such as "from 15" and a zone such as TZ=UTC may follow the period`, text)
	case u == month:
		if d, _ := strconv.Atoi(m[1]); d >= 1 && d <= 31 {
			return d - 1, nil
		}
		return 0, errors.New(`a month begins on a day from 1 to 31, as in "from 15"`)
	case u == week:
		for d := range 7 {
			if m[2] != "" && strings.HasPrefix(strings.ToLower(time.Weekday((d+1)%7).String()), strings.ToLower(m[2])) {
				return d, nil
			}
		}
		return 0, errors.New(`a week begins on a weekday, as in "from Sunday"`)
	}
	return 0, errors.New("an hour or a day has no first day")
}
