package main

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// A delayLine is a pipe that delivers each write a fixed time after it was made. Writes overlap, as on a long link.
type delayLine struct {
	delay   time.Duration
	transit chan delayed
	closed  chan struct{}
	close   func()
}

type delayed struct {
	due  time.Time
	data []byte
}

func newDelayLine(delay time.Duration) (io.ReadCloser, io.WriteCloser) {
	r, w := io.Pipe()
	closed := make(chan struct{})
	line := &delayLine{delay, make(chan delayed, 1024), closed, sync.OnceFunc(func() { close(closed) })}
	go line.deliver(w)
	return r, line
}

func (l *delayLine) deliver(w io.WriteCloser) {
	defer func() { _ = w.Close() }()
	for {
		select {
		case d := <-l.transit:
			time.Sleep(time.Until(d.due))
			_, _ = w.Write(d.data) // a closed reader loses what is on the way
		case <-l.closed:
			return
		}
	}
}

func (l *delayLine) Write(p []byte) (int, error) {
	select {
	case l.transit <- delayed{time.Now().Add(l.delay), bytes.Clone(p)}:
		return len(p), nil
	case <-l.closed:
		return 0, io.ErrClosedPipe
	}
}

// Close drops what has not been delivered.
func (l *delayLine) Close() error {
	l.close()
	return nil
}
