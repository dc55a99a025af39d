package pipe

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
)

const (
	readerPollEvery = 200 * time.Millisecond
	// longWait is more than one byte takes at the lowest rate. A shorter wait may be followed by the end of the input,
	// and then the reader has had everything.
	longWait = 2 * time.Second
	// lastLineTimeout is how long a standard error that nobody reads may delay the end by a signal.
	lastLineTimeout = time.Second
)

// awaitLostReader returns once the reader of the output is gone while the limit holds the copy up. Otherwise only the next
// write would find that out, which a pause or a long period may put off for hours.
func awaitLostReader(stats func() throttle.Stats, paused, gone func() bool) {
	var waited time.Duration
	for range time.Tick(readerPollEvery) {
		if stats().Waiting == 0 || !gone() {
			waited = 0
			continue
		}
		if waited += readerPollEvery; waited >= longWait || paused() {
			return
		}
	}
}

// An ending is whatever ends the copy first: its input, an error, a signal or the loss of its reader.
type ending struct {
	lim  *limit.Limit
	once sync.Once
}

// by gives back what the limiter holds, and then calls exit. That makes the copy fail, so a second call waits for the first
// to end the process, and the copy's error is not printed.
func (e *ending) by(exit func()) {
	e.once.Do(func() {
		limit.Leave(e.lim)
		exit()
	})
}

// atSignal has a signal end the copy. Unless it came from the keyboard, the copy also prints how far it came.
func (e *ending) atSignal(p *progress) {
	signals := terminations()
	go func() {
		s := <-signals
		time.AfterFunc(lastLineTimeout, func() { endBy(s) })
		e.by(func() {
			if !p.quiet && p.style != numbers && s != os.Interrupt {
				console.Say(p.cutShort(s))
			}
			endBy(s)
			time.Sleep(lastLineTimeout) // the signal takes a moment to arrive
		})
	}()
}

func (p *progress) cutShort(s os.Signal) string {
	line := fmt.Sprintf("throttle: %s%v after %s", p.label(), s, p.amount(float64(p.count())))
	if p.size > 0 {
		line += " of " + p.amount(float64(p.size))
	}
	return line
}
