package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
)

// consoleLines is an io.Writer that prints each write as a line, and so outlives the reader of standard error.
type consoleLines struct{}

func (consoleLines) Write(p []byte) (int, error) {
	console.Print(strings.TrimSuffix(string(p), "\n"))
	return len(p), nil
}

func (s *service) logClosed(client net.Conn, to string, up, down int64, start time.Time, more ...slog.Attr) {
	s.log.LogAttrs(context.Background(), slog.LevelInfo, "connection closed", append([]slog.Attr{
		slog.String("client", client.RemoteAddr().String()), slog.String("target", to),
		slog.Int64("up", up), slog.Int64("down", down), slog.Duration("duration", time.Since(start).Round(time.Millisecond)),
	}, more...)...)
}

// state returns one line with the connections, the bytes and the limits.
func (s *service) state() string {
	return fmt.Sprintf("%s open, %d in all; %s up, %s down; %s", count(len(s.snapshot()), "connection"), s.accepted.Load(),
		size(s.totals.Up.Stats().Bytes), size(s.totals.Down.Stats().Bytes), s.limits.State())
}

func size(bytes int64) string {
	return console.Rounded(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB", "PiB")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// An outage turns the results of repeated attempts into one line when they begin to fail, and one when they work again.
type outage struct {
	of  string // what is attempted, such as "connecting to db:5432"
	say func(line string)

	mu       sync.Mutex
	latest   time.Time // the start of the newest attempt that has ended
	since    time.Time // zero while attempts work
	failures int
}

// record takes the result of an attempt that began at start.
func (o *outage) record(start time.Time, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && !o.since.IsZero() {
		o.failures++
	}
	if start.Before(o.latest) {
		return // a dial may time out long after a later one has found the target back
	}
	o.latest = start
	switch {
	case err != nil && o.since.IsZero():
		o.since, o.failures = time.Now(), 1
		o.say(fmt.Sprintf("throttle: %s fails: %v", o.of, err))
	case err == nil && !o.since.IsZero():
		o.say(fmt.Sprintf("%s works again, after %s in %v", o.of, count(o.failures, "failure"),
			time.Since(o.since).Round(time.Second)))
		o.since = time.Time{}
	}
}

// describe returns a clause for the line of the state, or nothing while attempts work.
func (o *outage) describe() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.since.IsZero() {
		return ""
	}
	return fmt.Sprintf("; %s has failed for %v", o.of, time.Since(o.since).Round(time.Second))
}
