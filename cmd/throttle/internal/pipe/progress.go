package pipe

import (
	"cmp"
	"os"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// A style is how a copy reports its progress.
type style int

const (
	silent  style = iota
	bar           // one line on a terminal, redrawn
	plain         // a line for each interval, and a summary
	numbers       // a number for each interval
)

func (m *Mode) style() style {
	switch {
	case m.limits.Quiet:
		return silent
	case m.numeric:
		return numbers
	case console.IsTerminal(os.Stderr) && !console.IsTerminal(os.Stdout): // a bar would wipe out lines of the data
		return bar
	case m.force:
		return plain
	}
	return silent
}

// maxColumns bounds the memory that -w can ask for.
const maxColumns = 10_000

// A progress reports on standard error how far a copy has come.
type progress struct {
	meter
	style    style
	quiet    bool
	columns  int // zero for the width of the terminal
	interval time.Duration
	count    func() int64
	requests <-chan os.Signal // for the present figures
}

func (m *Mode) newProgress(size int64, count func() int64) (*progress, error) {
	p := &progress{style: m.style(), interval: time.Second, count: count, requests: statusRequests()}
	p.quiet, p.columns = m.limits.Quiet, int(min(m.width, maxColumns))
	p.meter = meter{name: m.name, show: m.show, lines: m.lines, size: size}
	if p.style == bar {
		p.interval = 200 * time.Millisecond
	}
	// The default figures apply if the chosen ones would leave the line empty. Without a size, -p, -e and -I show nothing.
	showsAny := cmp.Or(p.show.bytes, p.show.timer, p.show.rate, p.show.average) ||
		size != 0 && cmp.Or(p.show.progress, p.show.eta, p.show.finish)
	if p.style != numbers && !showsAny {
		p.show = fields{progress: true, eta: true, rate: true, bytes: true, timer: p.style != bar}
	}
	var err error
	if m.flags.Changed("interval") {
		p.interval, err = parseInterval(m.interval)
	}
	return p, err
}

// run starts to report once begin is closed. stop makes a last report, and ends the reporting.
func (p *progress) run(begin <-chan struct{}) (stop func(complete bool)) {
	p.restart(time.Now())
	stopping, stopped := make(chan bool), make(chan struct{})
	go func() {
		defer close(stopped)
		var ticks <-chan time.Time
		for {
			select {
			case <-begin:
				p.restart(time.Now())
				begin = nil
				if p.style != silent {
					ticks = time.Tick(p.interval)
				}
			case <-ticks:
				p.report(p.style, "\r")
			case <-p.requests:
				p.report(max(p.style, plain), "") // numbers stay numbers, and any other style gets a plain line
			case complete := <-stopping:
				if begin == nil || isClosed(begin) {
					p.finish(complete)
				}
				return
			}
		}
	}()
	return func(complete bool) {
		stopping <- complete
		<-stopped
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// report shows the present figures in a style. A bar is followed by end, as in console.Draw.
func (p *progress) report(s style, end string) {
	p.add(sample{time.Now(), p.count()})
	switch s {
	case bar:
		console.Draw(p.line(cmp.Or(p.columns, console.Columns())), end)
	case plain:
		console.Say(p.plain())
	case numbers:
		console.Print(p.number())
	}
}

// finish makes the last report. A copy that failed gets no summary, which would make it look whole.
func (p *progress) finish(complete bool) {
	if p.style == plain && complete {
		p.add(sample{time.Now(), p.count()})
		console.Say(p.summary())
		return
	}
	p.report(p.style, "\n")
}
