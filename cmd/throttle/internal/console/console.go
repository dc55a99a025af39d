// Package console writes the command's messages and its status line to standard error, so that neither garbles the
// other or another program's output.
package console

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// screen is standard error: whole lines, and below them a status line that is redrawn in place.
var screen struct {
	sync.Mutex
	drawn int // the length of the status line on the screen
}

// Stderr is standard error, on which a write fails without ending the program if the reader has gone.
var Stderr = survivingStderr()

// needsTime is set if standard error is a log that does not record the time of each line by itself.
var needsTime = !IsTerminal(os.Stderr) && !isJournal(os.Stderr)

// Say prints a message as Print does. In a log, it starts with the time.
func Say(line string) {
	if needsTime {
		line = time.Now().Format(time.RFC3339) + " " + line
	}
	Print(line)
}

// Print prints a line as it is, in place of the status line, which comes back below it at its next redraw. A line that
// cannot be written is dropped.
func Print(line string) {
	screen.Lock()
	defer screen.Unlock()
	if screen.drawn > 0 && mayDraw(os.Stderr) {
		line = "\r" + strings.Repeat(" ", screen.drawn) + "\r" + line
	}
	screen.drawn = 0
	_, _ = fmt.Fprintln(Stderr, line)
}

// Draw replaces the status line, and ends it with "\r" to draw again or with "\n" to leave it there. It never moves the
// cursor up, so a line that another program prints stays on the screen.
func Draw(line, end string) {
	screen.Lock()
	defer screen.Unlock()
	if !mayDraw(os.Stderr) {
		screen.drawn = 0
		return
	}
	_, _ = fmt.Fprint(Stderr, "\r"+line+end)
	screen.drawn = len(line)
	if end == "\n" {
		screen.drawn = 0
	}
}

// credentials matches the password in a URL or an address. Any error may quote one, if it was given as the wrong
// argument. Warn hides it, except for the placeholder in the command's own advice.
var credentials = regexp.MustCompile(`:\S*@`)

// Warn prints an error as one line, with any password hidden.
func Warn(err error) {
	text := strings.ReplaceAll(err.Error(), "\n", "; ") // errors.Join puts each error on a line of its own
	Say("throttle: " + credentials.ReplaceAllStringFunc(text, func(found string) string {
		if found == ":PASSWORD@" {
			return found
		}
		return ":***@"
	}))
}

// Rounded returns x to about three digits, in the largest of the units that it fills.
func Rounded(x, step float64, units ...string) string {
	decimals := 0
	for x >= step-0.5 && len(units) > 1 { // or 999.6 would be printed as 1000
		x, units, decimals = x/step, units[1:], 2
	}
	for bound := 10.0; x >= bound && decimals > 0; bound *= 10 {
		decimals--
	}
	return strconv.FormatFloat(x, 'f', decimals, 64) + units[0]
}
