package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/throttle/throttle"
)

// console is standard error: whole lines, and below them a status line that is redrawn in place.
var console struct {
	sync.Mutex
	drawn int // the length of the status line on the screen
}

// say prints a line in place of the status line, which comes back below it at its next redraw.
func say(line string) {
	console.Lock()
	defer console.Unlock()
	if console.drawn > 0 && mayDraw(os.Stderr) {
		line = "\r" + strings.Repeat(" ", console.drawn) + "\r" + line
	}
	console.drawn = 0
	_, _ = fmt.Fprintln(os.Stderr, line)
}

// draw replaces the status line, and ends it with "\r" to draw again or with "\n" to leave it there. It never moves the
// cursor up, so a line that another program prints stays on the screen.
func draw(line, end string) {
	console.Lock()
	defer console.Unlock()
	if !mayDraw(os.Stderr) {
		console.drawn = 0
		return
	}
	_, _ = fmt.Fprint(os.Stderr, "\r"+line+end)
	console.drawn = len(line)
	if end == "\n" {
		console.drawn = 0
	}
}

// credentials matches the password in a URL or an address. Any error may quote one, if it was given as the wrong
// argument. warn hides it, except for the placeholder in the command's own advice.
var credentials = regexp.MustCompile(`:\S*@`)

func warn(err error) {
	say("throttle: " + credentials.ReplaceAllStringFunc(err.Error(), func(found string) string {
		if found == ":PASSWORD@" {
			return found
		}
		return ":***@"
	}))
}

// describe shows a limit in bytes and in bits, so that a mix-up of the two is seen at once.
func describe(rate throttle.Rate, paused bool) string {
	switch {
	case paused:
		return "paused"
	case rate == throttle.Unlimited:
		return "off"
	}
	return fmt.Sprintf("%v (%sbit/s)", rate, rounded(float64(rate)*8, 1000, " ", " k", " M", " G", " T", " P"))
}

// describeLimit is describe for a limit that may count lines.
func describeLimit(rate throttle.Rate, paused, lines bool) string {
	if lines && !paused && rate != throttle.Unlimited {
		return fmt.Sprintf("%d lines/s", int64(rate))
	}
	return describe(rate, paused)
}

func roundedSize(n float64) string { return rounded(n, 1024, "B", "KiB", "MiB", "GiB", "TiB", "PiB") }

// rounded returns x to about three digits, in the largest of the units that it fills.
func rounded(x, step float64, units ...string) string {
	decimals := 0
	for x >= step && len(units) > 1 {
		x, units, decimals = x/step, units[1:], 2
	}
	for bound := 10.0; x >= bound && decimals > 0; bound *= 10 {
		decimals--
	}
	return strconv.FormatFloat(x, 'f', decimals, 64) + units[0]
}
