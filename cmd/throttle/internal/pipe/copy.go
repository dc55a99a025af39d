// Package pipe is the command's default mode. It copies bytes or lines to standard output, reports its progress, and
// takes the flags of pv.
package pipe

import (
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"sync"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/errno"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
	"github.com/throttle/throttle/cmd/throttle/internal/stdio"
	"github.com/throttle/throttle/internal/units"
)

const copyHelp = `Usage: throttle [OPTION]... [FILE]...
       throttle proxy ...   limits a program, an ssh connection or a port
       throttle set ...     shows or changes a shared total or a quota

Copies the files, or standard input, to standard output at a limited rate.

` + limit.RateHelp + `
%s
` + pvHelp + `
Examples:
  throttle -L 10MiB/s disk.img > /mnt/backup/disk.img
  tar c photos | throttle -L 20Mbit -s 8G | ssh backup tar x
  throttle -L 'Mon-Fri-08:00,1M 19:00,off' dump.sql | psql
  throttle --share ~/uplink --weight 3 -N dump -L 10MB < dump.sql
  throttle --share ~/uplink --cap 100kB < log.txt
  throttle --quota 500GB/month --quota-file ~/isp.quota -L 10MB big.tar
  echo 5M > limit; throttle --rate-file limit big > copy & echo pause > limit

Run throttle proxy --help or throttle set --help for those.
`

// Mode copies files or standard input to standard output.
type Mode struct {
	flags  *pflag.FlagSet
	limits limit.Flags
	pvFlags
	size string
}

// Define adds the mode's flags, and returns its help, in which %s stands for them.
func (m *Mode) Define(flags *pflag.FlagSet) string {
	m.flags = flags
	m.limits.Define(flags)
	flags.StringVarP(&m.size, "size", "s", "0", "the `size` of a pipe's data, for the time left")
	flags.Lookup("size").DefValue = ""
	m.definePv(flags)
	return copyHelp
}

// Run copies the files at paths, or standard input if there are none.
func (m *Mode) Run(paths []string) error {
	runtime.GOMAXPROCS(1) // one stream has no use for a second thread, which each wake-up would set spinning
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	// -B has no effect, but without its size it would swallow the name of a file.
	if _, err := units.ParseSize(m.bufferSize); err != nil && m.bufferSize != "0" {
		return fmt.Errorf("--buffer-size: %w", err)
	}
	size, stopAt, err := m.sizes(paths)
	if err != nil {
		return err
	}
	out := newOutput(os.Stdout)
	lines := &lineCopier{out: out, stopAt: stopAt}
	count := out.delivered
	if m.lines {
		count = lines.written.Load
	}
	progress, err := m.newProgress(size, count)
	if err != nil {
		return err
	}
	lim, err := m.startLimiter(progress.label())
	if err != nil {
		return err
	}
	end := &ending{lim: lim}
	defer end.by(func() {})
	end.atSignal(progress)
	deferBrokenPipe()
	go func() {
		awaitLostReader(lim.Stats, lim.IsPaused, readerIsGone)
		end.by(endByBrokenPipe)
	}()

	var copyFrom func(*os.File) (more bool, err error)
	if m.lines {
		lines.lim, copyFrom = lim, lines.copyFrom
	} else {
		copyFrom = (&byteCopier{throttle.NewWriter(out, lim, m.limits.Options()...), stopAt}).copyFrom
	}
	begin := make(chan struct{})
	out.onWrite = sync.OnceFunc(func() {
		m.limits.StopDeferring()
		close(begin)
	})
	if !m.wait {
		out.onWrite()
	}
	stop := progress.run(begin)
	err = copyAll(paths, copyFrom)
	if errno.IsBrokenPipe(err) {
		end.by(endByBrokenPipe)
	}
	m.limits.CheckPause(lim) // the copy may end within moments of a pause
	out.ended.Store(true)
	stop(err == nil)
	return err
}

// sizes returns how many bytes or lines are expected, or zero, and after how many the copy stops.
func (m *Mode) sizes(paths []string) (expected, stopAt int64, err error) {
	expected, err = totalSize(paths)
	if m.lines {
		expected = 0 // to count them would read the files twice, and the first time without a limit
	}
	if err != nil || m.size == "0" {
		return expected, math.MaxInt64, err
	}
	if expected, err = units.ParseSize(m.size); err != nil {
		return 0, 0, fmt.Errorf("--size: %w", err)
	}
	if m.stopAtSize && expected > 0 {
		return expected, expected, nil
	}
	return expected, math.MaxInt64, nil
}

// startLimiter starts the limiter, and either the announcements of its changes or the warnings of its pauses.
func (m *Mode) startLimiter(label string) (*limit.Limit, error) {
	m.limits.CountsLines, m.limits.Name = m.lines, m.name
	announce := !m.limits.Quiet && !m.numeric && (m.force || console.IsTerminal(os.Stderr))
	if announce {
		m.limits.Announce(label, m.wait)
	}
	lim, err := m.limits.StartCopy()
	if err == nil && !announce {
		go m.limits.WarnOfPauses(lim)
	}
	return lim, err
}

func copyAll(paths []string, copyFrom func(*os.File) (more bool, err error)) error {
	for _, path := range paths {
		more, err := withInput(path, copyFrom)
		if err != nil {
			return err
		}
		if !more {
			break
		}
	}
	return os.Stdout.Close()
}

// A byteCopier copies up to a number of bytes, and reads no more than that.
type byteCopier struct {
	out  io.ReaderFrom
	left int64
}

func (c *byteCopier) copyFrom(in *os.File) (more bool, err error) {
	n, err := c.out.ReadFrom(io.LimitReader(stdio.Reader(in), c.left))
	c.left -= n
	return c.left > 0, err
}
