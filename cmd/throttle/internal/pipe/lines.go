package pipe

import (
	"bytes"
	"context"
	"io"
	"os"
	"sync/atomic"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cmd/throttle/internal/stdio"
)

// A lineCopier copies with one grant of a limiter for each line. A line is paid for before its first byte goes, so it
// may be of any length, and its start never appears ahead of its time.
type lineCopier struct {
	out     io.Writer
	lim     throttle.Limiter
	stopAt  int64 // the most lines to copy
	written atomic.Int64
	midLine bool // the next byte belongs to a line that is paid for
}

var newline = []byte{'\n'}

// copyFrom copies in until it ends, and reports whether more lines are wanted.
func (c *lineCopier) copyFrom(in *os.File) (more bool, err error) {
	from, buf := stdio.Reader(in), make([]byte, 128*throttle.KiB)
	for {
		n, readErr := from.Read(buf)
		rest, err := c.write(buf[:n])
		switch {
		case err != nil:
			return false, err
		case c.written.Load() == c.stopAt:
			_, _ = in.Seek(-int64(len(rest)), io.SeekCurrent) // the next reader of a file gets the rest; on a pipe this fails
			return false, nil
		case readErr == io.EOF:
			return true, nil
		case readErr != nil:
			return false, readErr
		}
	}
}

// write sends p, and returns the part of it that is beyond the last line wanted.
func (c *lineCopier) write(p []byte) (rest []byte, err error) {
	ends := bytes.Count(p, newline)
	for len(p) > 0 && c.written.Load() < c.stopAt {
		lines, paid := ends, 0
		if p[len(p)-1] != '\n' {
			lines++
		}
		asked := int(min(int64(lines), c.stopAt-c.written.Load()))
		if c.midLine {
			asked, paid = 0, 1 // this waits only during a pause
		}
		granted, err := c.lim.Take(context.Background(), asked)
		if err != nil {
			return p, err
		}
		paid += granted
		part, ended := p, ends
		if paid < lines {
			part, ended = firstLines(p, paid), paid
		}
		if _, err := c.out.Write(part); err != nil {
			return p, err
		}
		c.written.Add(int64(ended))
		c.midLine = part[len(part)-1] != '\n'
		p, ends = p[len(part):], ends-ended
	}
	return p, nil
}

// firstLines returns the first n lines of p, which has at least that many.
func firstLines(p []byte, n int) []byte {
	end := 0
	for range n {
		end += bytes.IndexByte(p[end:], '\n') + 1
	}
	return p[:end]
}
