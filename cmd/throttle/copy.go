package main

import (
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/units"
)

const copyHelp = `Usage: throttle [OPTION]... [FILE]...
       throttle proxy --listen ADDR --to ADDR [OPTION]...
       throttle set --redis URL --key NAME [RATE|pause|resume|reset]

Copies the files, or standard input, to standard output at a limited rate.

%s
A rate is 10MiB/s, 1.5MB, 100Mbit, 512k (KiB), 1000 (bytes), off or pause.
A timetable is a list of [DAY[-DAY]-]HH:MM,RATE, with TZ=ZONE if not local.

Examples:
  throttle -L 10MiB/s disk.img > /mnt/backup/disk.img
  tar c photos | throttle -L 20Mbit -s 8G | ssh backup tar x
  throttle -L 'Mon-Fri-08:00,1M 19:00,off' dump.sql | psql
  echo 5M > limit; throttle --rate-file limit big > copy & echo pause > limit

Run throttle proxy --help for the TCP proxy, and throttle set --help to change
a limit that is shared through Redis.
`

// copying names the one limiter of a copy, as "up" and "down" name those of a proxy.
const copying = "limit"

type copyMode struct {
	limitFlags
	size string
}

func (m *copyMode) define(flags *pflag.FlagSet) string {
	m.limitFlags.define(flags)
	flags.StringVarP(&m.size, "size", "s", "0", "the `size` of a pipe's data, for the time left")
	flags.Lookup("size").DefValue = ""
	return copyHelp
}

func (m *copyMode) run(paths []string) error {
	runtime.GOMAXPROCS(1) // one stream has no use for a second thread, which each wake-up would set spinning
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	size, err := totalSize(paths)
	if err != nil {
		return err
	}
	if m.size != "0" {
		if size, err = units.ParseSize(m.size); err != nil {
			return fmt.Errorf("--size: %w", err)
		}
	}
	p, err := m.plan()
	if err != nil {
		return err
	}
	watched := !m.quiet && isTerminal(os.Stderr)
	limiters, err := m.start(p, watched, copying)
	if err != nil {
		return err
	}
	defer leave(limiters)
	out := newOutput(os.Stdout)
	if watched && !isTerminal(os.Stdout) { // a bar would wipe out lines of the data
		defer showProgress(size, out.written.Load)()
	}
	w := throttle.NewWriter(out, limiters[copying], m.options()...)
	for _, path := range paths {
		if err := copyFile(w, path); err != nil {
			return err
		}
	}
	return os.Stdout.Close()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// totalSize checks the inputs before a slow copy starts. It returns their size, or zero if that is not known.
func totalSize(paths []string) (total int64, err error) {
	out, _ := os.Stdout.Stat()
	known := true
	for _, path := range paths {
		info, err := os.Stat(path)
		if path == "-" {
			info, err = os.Stdin.Stat()
		}
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, fmt.Errorf("%s is a directory", path)
		case !info.Mode().IsRegular():
			known = false
		case os.SameFile(info, out):
			return 0, fmt.Errorf("%s is also the output", path)
		}
		total += info.Size()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

func copyFile(w io.ReaderFrom, path string) (err error) {
	in := os.Stdin
	if path != "-" {
		if in, err = os.Open(path); err != nil {
			return err
		}
		defer func() { _ = in.Close() }()
	}
	_, err = w.ReadFrom(in)
	return err
}
