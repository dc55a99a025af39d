package proxy

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/console"
	"github.com/throttle/throttle/cmd/throttle/internal/limit"
)

const (
	// defaultDrain is how long connections may go on once the proxy is to stop.
	defaultDrain = 5 * time.Second
	drainPoll    = 10 * time.Millisecond
)

// A drain is the time that connections get to finish.
type drain struct {
	timeout  time.Duration
	finished func() bool
	restarts func() bool // whether the timeout begins anew; may be nil
}

// wait reports whether the connections finished before the timeout, and before ctx ended.
func (d drain) wait(ctx context.Context) bool {
	for start := time.Now(); !d.finished(); time.Sleep(drainPoll) {
		if d.restarts != nil && d.restarts() {
			start = time.Now()
		}
		if time.Since(start) >= d.timeout || ctx.Err() != nil {
			return false
		}
	}
	return true
}

// stop waits for d, and then calls cut for each relay that is left. It returns an error if that cuts a transfer, and
// only warns of idle connections. since names what the drain began with.
func (s *service) stop(ctx context.Context, d drain, cut func(*relay), since string) (err error) {
	start := time.Now()
	if !d.wait(ctx) {
		open := fmt.Sprintf("%s still open %v after %s", count(len(s.snapshot()), "connection"),
			time.Since(start).Round(100*time.Millisecond), since)
		if s.transferring() {
			err = fmt.Errorf("a transfer was cut: reset %s; --drain sets that time", open)
		} else {
			console.Warn(fmt.Errorf("reset %s, with no transfer under way", open))
		}
	}
	s.programEnded.Store(false) // what is cut from here on has been reported
	for _, r := range s.relays() {
		cut(r)
	}
	logged := drain{timeout: time.Second, finished: func() bool { return len(s.relays()) == 0 }}
	logged.wait(context.Background())
	limit.Leave(s.totals.Up, s.totals.Down)
	return err
}

// transferring reports whether bytes have passed within the last second or two, or wait for the limit or a receiver.
func (s *service) transferring() bool {
	if s.moved() != s.movedEarlier.Load() || s.totals.Up.Stats().Waiting+s.totals.Down.Stats().Waiting > 0 {
		return true
	}
	return s.holdsUpload() || anyWriteBlocks(s.sockets())
}

// anyWriteBlocks reports whether an empty write to one of conns has to wait behind a real one.
func anyWriteBlocks(conns []*net.TCPConn) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, c := range conns {
			_, _ = c.Write(nil)
		}
	}()
	select {
	case <-done:
		return false
	case <-time.After(failTimeout):
		return true
	}
}

func (s *service) holdsUpload() bool { return slices.ContainsFunc(s.relays(), (*relay).holdsUpload) }

// uploadProgress returns a function that reports whether an upload waits for the limit, or has moved since the last call.
func (s *service) uploadProgress() func() bool {
	var before int64
	return func() bool {
		now := s.totals.Up.Stats()
		moved := now.Bytes != before
		before = now.Bytes
		return (moved || now.Waiting > 0) && s.holdsUpload()
	}
}

// delivered reports whether every client has finished sending, and its target has all of that.
func (s *service) delivered() bool {
	return !slices.ContainsFunc(s.snapshot(), func(c *client) bool { return !c.sent.Load() })
}

// reportLoss prints err, and makes the command fail in the end.
func (s *service) reportLoss(err error) {
	s.lost.Store(true)
	console.Warn(err)
}
