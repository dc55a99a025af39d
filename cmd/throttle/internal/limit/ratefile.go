package limit

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/internal/units"
	"github.com/throttle/throttle/timetable"
)

// The file is read by name each time, which also follows editors and symbolic links that replace it.
const pollEvery = 200 * time.Millisecond

// watch reads a rate file, and goes on doing so.
func watch(path string) (plan, error) {
	current := readRateFile(path)
	table, err := current.parse(path)
	if err != nil {
		return plan{}, err
	}
	changes := make(chan *timetable.Timetable)
	go func() {
		last := current
		for range time.Tick(pollEvery) {
			// A change counts when it is seen twice, so that a file that is half written does not.
			before := last
			last = readRateFile(path)
			if last != before || last == current {
				continue
			}
			current = last
			if table, err := current.parse(path); err != nil {
				console.Warn(fmt.Errorf("%w; keeping the current limit", err))
			} else {
				changes <- table
			}
		}
	}()
	return plan{table, changes}, nil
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
