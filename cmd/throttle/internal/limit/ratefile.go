package limit

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/timetable"
)

// The file is read by name each time, which also follows editors and symbolic links that replace it.
const pollEvery = 200 * time.Millisecond

// A rateFile turns the changes of a file into timetables.
type rateFile struct {
	path    string
	changes chan *timetable.Timetable

	mu      sync.Mutex
	current reading // the last one that was applied or refused
}

// watch reads the file, and goes on doing so.
func (r *rateFile) watch() (plan, error) {
	r.current = readRateFile(r.path)
	table, err := r.current.parse(r.path)
	if err != nil {
		return plan{}, err
	}
	go r.poll(r.current)
	return plan{table, r.changes}, nil
}

func (r *rateFile) poll(last reading) {
	for range time.Tick(pollEvery) {
		r.mu.Lock()
		before := last
		last = readRateFile(r.path)
		// A change counts when it is seen twice, so that a file that is half written does not.
		if last == before && last != r.current {
			r.apply(last)
		}
		r.mu.Unlock()
	}
}

// reload applies what the file holds now, as apply does.
func (r *rateFile) reload() *timetable.Timetable {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.apply(readRateFile(r.path))
}

// apply passes on the timetable of a reading, and returns it. For a bad reading it warns, and returns nil.
func (r *rateFile) apply(next reading) *timetable.Timetable {
	r.current = next
	table, err := next.parse(r.path)
	if err != nil {
		console.Warn(fmt.Errorf("%w; keeping the current limit", err))
		return nil
	}
	r.changes <- table
	return table
}

// Reload reads the rate file again at once, and prints one line that says what applies. Call it after the limiters have
// been started.
func (f *Flags) Reload() {
	if f.file == nil {
		console.Say("nothing to reload without --rate-file; " + f.State())
	} else if table := f.file.reload(); table != nil {
		rate, paused := table.At(time.Now())
		console.Say(fmt.Sprintf("reloaded %q: %s", f.rateFile, describeLimit(rate, paused, f.CountsLines)))
	}
}

// A reading is the text of a rate file, or why there is none.
type reading struct{ text, failure string }

func readRateFile(path string) reading {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // a pipe would block, and be read only once
		return reading{failure: path + " is not a regular file"}
	}
	f, err := os.Open(path)
	if err != nil {
		return reading{failure: err.Error()}
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, units.MaxText+1))
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{text: string(text)}
}

func (r reading) parse(path string) (*timetable.Timetable, error) {
	if r.failure != "" {
		return nil, fmt.Errorf("--rate-file: %s", r.failure)
	}
	table, err := parseLimit(r.text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return table, nil
}
