package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	refreshEvery = 200 * time.Millisecond
	// The rate is that of the last few seconds, so that it follows a new limit and falls to zero in a pause.
	rateWindow = 3 * time.Second
	// Below this many columns there is room only for the bytes, the rate and the time left.
	narrow = 60
)

// showProgress draws a bar on standard error until stop is called. A size of zero is unknown, and any may be wrong.
func showProgress(size int64, written func() int64) (stop func()) {
	m := &meter{size: size, samples: []sample{{at: time.Now()}}}
	redraw := func(end string) {
		m.add(sample{time.Now(), written()})
		draw(m.line(columns()), end)
	}
	stopping := make(chan struct{})
	go func() {
		for ticks := time.Tick(refreshEvery); ; {
			select {
			case <-ticks:
				redraw("\r")
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		stopping <- struct{}{}
		redraw("\n")
	}
}

// columns returns the width of the terminal, which may change at any time.
func columns() int {
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// A meter holds the figures of the bar. Only the goroutine that draws it uses them.
type meter struct {
	size    int64
	samples []sample
}

type sample struct {
	at    time.Time
	bytes int64
}

func (m *meter) add(s sample) {
	for m.samples = append(m.samples, s); len(m.samples) > 2 && s.at.Sub(m.samples[0].at) > rateWindow; {
		m.samples = m.samples[1:]
	}
}

func (m *meter) last() sample { return m.samples[len(m.samples)-1] }

func (m *meter) done(width int) string {
	bytes := float64(m.last().bytes)
	if m.size == 0 || width < narrow {
		return fmt.Sprintf("%7s", roundedSize(bytes))
	}
	return fmt.Sprintf("%7s of %s %3d%%", roundedSize(bytes), roundedSize(float64(m.size)), int(bytes/float64(m.size)*100))
}

func (m *meter) pace() string {
	first, last := m.samples[0], m.last()
	rate := float64(last.bytes-first.bytes) / max(last.at.Sub(first.at), time.Millisecond).Seconds()
	text := fmt.Sprintf(" %7s/s", roundedSize(rate))
	left := float64(m.size-last.bytes) / rate
	switch {
	case m.size == 0:
		return text
	case left >= 0 && left < 1000*3600: // neither is true of NaN
		s := int(left + 0.5)
		return fmt.Sprintf("%s %d:%02d:%02d left", text, s/3600, s/60%60, s%60)
	}
	return text + " -:--:-- left"
}

// line returns the figures and the bar, padded to cover the line before. It leaves the last column free, because some
// terminals wrap as soon as that is written.
func (m *meter) line(columns int) string {
	done, pace := m.done(columns), m.pace()
	width := columns - 1
	line := done + m.bar(width-len(done)-len(pace)) + pace
	return fmt.Sprintf("%-*.*s", width, width, line)
}

// bar returns a bar of the given width, or nothing if the size is unknown or there is no room.
func (m *meter) bar(width int) string {
	cells := width - len(" []")
	if m.size == 0 || cells < 1 {
		return ""
	}
	full := int(float64(min(m.last().bytes, m.size)) / float64(m.size) * float64(cells))
	return " [" + (strings.Repeat("=", full) + ">" + strings.Repeat("-", cells))[:cells] + "]"
}
