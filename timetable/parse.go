package timetable

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/internal/zone"
)

var (
	// A rate may have spaces in it, so a slot runs from one time, with its days, to the next.
	startPattern = regexp.MustCompile(`(?i)(?:^|[ ;])(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ?-? ?){1,2}|[^ ;,:]*?)(?:\d+:\d|\d[.h]\d\d,)`)
	slotPattern  = regexp.MustCompile(`(?i)^(?:([a-z]+)(?: ?- ?([a-z]+))? ?-? ?)?(\d{1,2}):(\d\d) ?(?:, ?(.*))?$`)
	// A comma that is not inside a number belongs to a slot.
	commaPattern = regexp.MustCompile(`\D,|,\D`)
)

// Parse reads a timetable in the shape of rclone's --bwlimit, such as "08:00,512KiB/s 19:00,off Sat-00:00,10M".
//
// A slot is a time, a comma and a value, and holds until the next slot, wrapping round the week. A day or a range of
// days may come before the time, as in "Mon-Fri-08:00,1M"; without one, the slot starts every day. The value is "pause"
// or a rate as [throttle.ParseRate] reads it, except that a bare number other than 0 is an error, because rclone reads
// it as KiB. A value alone holds for ever.
//
// Slots come in any order, with white space or semicolons between them, and two may not start at the same moment. A #
// starts a comment. Times are local unless a word such as "TZ=Europe/Berlin" names a zone. The text may have 64 KiB.
//
// Local time is that of [time.Local], except that on Unix the variable TZ may also hold a POSIX rule such as "JST-9".
// If TZ is not understood, a timetable that goes by local time is an error.
func Parse(s string) (*Timetable, error) {
	t, err := parse(s)
	if err != nil {
		return nil, fmt.Errorf("timetable: %w", err)
	}
	return t, nil
}

func parse(s string) (*Timetable, error) {
	if len(s) > units.MaxText {
		return nil, errors.New("the text is longer than 64 KiB, the most there can be")
	}
	s = units.StripComments(s)
	if !utf8.ValidString(s) || strings.ContainsRune(s, 0) {
		return nil, errors.New("the text is not UTF-8")
	}
	s = strings.ReplaceAll(units.Tidy(s), "–", "-")
	t := &Timetable{text: s}
	s, named, err := zone.Cut(s, time.LoadLocation)
	if err != nil {
		return nil, err
	}
	t.zone = named
	if err := units.CheckBareValue(trim(s)); err != nil {
		return nil, fmt.Errorf("%.80q: %w", trim(s), err)
	}
	starts := startPattern.FindAllStringIndex(s, -1)
	if len(starts) == 0 && !commaPattern.MatchString(trim(s)) {
		v, err := parseValue(trim(s))
		t.slots = []slot{{0, v}}
		return t, err
	}

	if named == time.Local {
		if t.zone, err = zone.Local(); err != nil {
			return nil, err
		}
	}
	written := map[int]string{} // by minute
	from := 0
	for _, next := range append(starts, []int{len(s)}) {
		text := trim(s[from:next[0]])
		from = next[0]
		if text == "" {
			continue
		}
		slots, err := parseSlot(text)
		if err != nil {
			return nil, fmt.Errorf("slot %.80q: %w", text, err)
		}
		for _, s := range slots {
			if other, taken := written[s.minute]; taken {
				return nil, fmt.Errorf("slot %q repeats %q on %v; remove one, or give each its own days",
					text, other, time.Weekday(s.minute/minutesPerDay))
			}
			written[s.minute] = text
		}
		t.slots = append(t.slots, slots...)
	}
	slices.SortFunc(t.slots, func(a, b slot) int { return cmp.Compare(a.minute, b.minute) })
	return t, nil
}

func trim(s string) string { return strings.TrimRight(strings.TrimLeft(s, " ;"), " ;,") }

// parseSlot returns a slot for each of the days of text.
func parseSlot(text string) ([]slot, error) {
	m := slotPattern.FindStringSubmatch(text)
	if m == nil || m[5] == "" {
		return nil, errors.New("write a time, a comma and a rate, as in 08:00,1M or Mon-Fri-08:00,1M")
	}
	hour, _ := strconv.Atoi(m[3])
	minute, _ := strconv.Atoi(m[4])
	if hour > 23 || minute > 59 {
		return nil, errors.New("there is no such time; write 00:00 to 23:59")
	}
	first, err := parseDay(cmp.Or(m[1], "Sun"))
	if err != nil {
		return nil, err
	}
	last, err := parseDay(cmp.Or(m[2], m[1], "Sat"))
	if err != nil {
		return nil, err
	}
	v, err := parseValue(m[5])
	var slots []slot
	for i := range (last-first+7)%7 + 1 {
		slots = append(slots, slot{(first+i)%7*minutesPerDay + hour*60 + minute, v})
	}
	return slots, err
}

func parseDay(name string) (int, error) {
	for day := range 7 {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(time.Weekday(day).String()), strings.ToLower(name)) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("unknown day %q; write Mon, Tue, Wed, Thu, Fri, Sat or Sun", name)
}

func parseValue(text string) (value, error) {
	switch {
	case strings.EqualFold(text, "pause"), strings.EqualFold(text, "paused"):
		return value{paused: true}, nil
	case strings.Contains(text, ":") && strings.Contains(text, ","):
		return value{}, errors.New("put a space or a semicolon between two slots")
	case strings.Contains(text, ":"):
		return value{}, fmt.Errorf("%.80q looks like rclone's up:down pair; give each direction a timetable of its own", text)
	case units.IsBare(text):
		return value{}, fmt.Errorf("a bare number is KiB to rclone and bytes to others; write %.20[1]sKiB or %.20[1]sB", text)
	}
	rate, err := units.ParseRate(text)
	return value{rate: throttle.Rate(rate)}, err
}
