package pipe

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/zone"
)

const (
	// The rate is that of the last few seconds, so that it follows a new limit and falls to zero in a pause.
	rateWindow = 3 * time.Second
	// Below this many columns there is room only for the bytes, the rate and the time left.
	narrowColumns = 60
)

// A meter turns the count of a copy into the text of its reports.
type meter struct {
	name  string
	show  fields
	lines bool  // it counts lines, and not bytes
	size  int64 // zero if unknown, and it may be wrong

	start   time.Time
	samples []sample
}

type sample struct {
	at    time.Time
	count int64
}

func (m *meter) restart(now time.Time) { m.start, m.samples = now, []sample{{at: now}} }

func (m *meter) add(s sample) {
	m.samples = append(m.samples, s)
	for len(m.samples) > 2 && s.at.Sub(m.samples[0].at) > rateWindow {
		m.samples = m.samples[1:]
	}
}

func (m *meter) last() sample { return m.samples[len(m.samples)-1] }

func (m *meter) elapsed() time.Duration { return m.last().at.Sub(m.start) }

func (m *meter) rateSince(first sample) float64 {
	return float64(m.last().count-first.count) / max(m.last().at.Sub(first.at), time.Millisecond).Seconds()
}

func (m *meter) averageRate() float64 { return m.rateSince(sample{at: m.start}) }

func (m *meter) percent() int64 {
	if m.size == 0 {
		return 0
	}
	return int64(float64(m.last().count) / float64(m.size) * 100)
}

func (m *meter) amount(n float64) string {
	if m.lines {
		return console.Rounded(n, 1000, "", "k", "M", "G", "T") + " lines"
	}
	return console.Rounded(n, 1024, "B", "KiB", "MiB", "GiB", "TiB", "PiB")
}

// label returns the name as the start of a line.
func (m *meter) label() string {
	if m.name == "" {
		return ""
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, m.name) + ": "
}

// leftText returns the figures that stand before the bar.
func (m *meter) leftText(wide bool) string {
	var words []string
	if m.show.bytes {
		words = append(words, fmt.Sprintf("%7s", m.amount(float64(m.last().count))))
	}
	if m.show.progress && m.size > 0 && m.show.bytes && wide {
		words = append(words, "of "+m.amount(float64(m.size)))
	}
	if m.show.progress && m.size > 0 && (wide || !m.show.bytes) {
		words = append(words, fmt.Sprintf("%3d%%", m.percent()))
	}
	if m.show.timer {
		words = append(words, clockTime(m.elapsed().Seconds()))
	}
	return m.label() + strings.Join(words, " ")
}

// rightText returns the figures that stand after the bar.
func (m *meter) rightText() (text string) {
	rate := m.rateSince(m.samples[0])
	if m.show.rate {
		text += fmt.Sprintf(" %7s/s", m.amount(rate))
	}
	if m.show.average {
		text += fmt.Sprintf(" %7s/s average", m.amount(m.averageRate()))
	}
	left := float64(m.size-m.last().count) / rate
	if m.show.eta && m.size > 0 {
		text += " " + clockTime(left) + " left"
	}
	if m.show.finish && m.size > 0 {
		text += " ends " + finishTime(m.last().at, left)
	}
	return text
}

// finishTime returns the local time after some seconds, with its date if that is another day.
func finishTime(now time.Time, seconds float64) string {
	if !isKnown(seconds) {
		return unknownTime
	}
	local, _ := zone.Local()
	now = now.In(local)
	end := now.Add(time.Duration(seconds * float64(time.Second)))
	if end.YearDay() != now.YearDay() {
		return end.Format(time.DateTime)
	}
	return end.Format(time.TimeOnly)
}

const unknownTime = "-:--:--"

// isKnown reports whether an estimate is worth showing. NaN is not.
func isKnown(seconds float64) bool { return seconds >= 0 && seconds < 1000*3600 }

func clockTime(seconds float64) string {
	if !isKnown(seconds) {
		return unknownTime
	}
	s := int(seconds + 0.5)
	return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
}

// line returns the figures and the bar, padded to cover the line before. It leaves the last column free, because some
// terminals wrap as soon as that is written.
func (m *meter) line(columns int) string {
	left, right := m.leftText(columns >= narrowColumns), m.rightText()
	width := columns - 1
	line := left + m.bar(width-utf8.RuneCountInString(left)-len(right)) + right
	return fmt.Sprintf("%-*.*s", width, width, line)
}

// bar returns a bar of the given width, or nothing if the size is unknown or there is no room.
func (m *meter) bar(width int) string {
	cells := width - len(" []")
	if !m.show.progress || m.size == 0 || cells < 1 {
		return ""
	}
	full := int(float64(min(m.last().count, m.size)) / float64(m.size) * float64(cells))
	return " [" + (strings.Repeat("=", full) + ">" + strings.Repeat("-", cells))[:cells] + "]"
}

// plain returns the figures for a log.
func (m *meter) plain() string {
	return strings.Join(strings.Fields(m.leftText(true)+m.rightText()), " ")
}

func (m *meter) summary() string {
	return fmt.Sprintf("%scopied %s in %s at %s/s", m.label(),
		m.amount(float64(m.last().count)), clockTime(m.elapsed().Seconds()), m.amount(m.averageRate()))
}

// number returns the line of pv -n: a percentage or, with -b, the count, and with -t the seconds before that.
func (m *meter) number() string {
	value := min(100, m.percent())
	if m.show.bytes {
		value = m.last().count
	}
	if m.show.timer {
		return fmt.Sprintf("%.4f %d", m.elapsed().Seconds(), value)
	}
	return fmt.Sprint(value)
}
