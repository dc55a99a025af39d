package main

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// bareCounter is the least that a limiter does if goroutines may share it: one atomic operation for each call.
var bareCounter = contender{"a bare atomic counter", func(int64, int64) limit {
	count := new(atomic.Int64)
	return limit{wrap: func(w io.Writer) io.Writer { return &countingWriter{w, count} }}
}}

type countingWriter struct {
	w     io.Writer
	count *atomic.Int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.w.Write(p)
}

// bareQueue is the least that a limiter does if its waits can be ended or shortened: a caller blocks on a channel, and
// a timer serves the line. It has no burst, no way to leave the line, and no call is cut.
var bareQueue = contender{"a bare queue", func(rate, _ int64) limit {
	l := &line{rate: float64(rate), start: time.Now()}
	l.timer = time.AfterFunc(0, l.serve)
	return limit{wrap: func(w io.Writer) io.Writer { return &lineWriter{w: w, line: l, ready: make(chan struct{}, 1)} }}
}}

type line struct {
	mu         sync.Mutex
	timer      *time.Timer
	start      time.Time
	rate       float64
	granted    int
	head, tail *lineWriter
}

func (l *line) serve() {
	l.mu.Lock()
	defer l.mu.Unlock()
	earned := int(time.Since(l.start).Seconds() * l.rate)
	for l.head != nil && l.granted+l.head.size <= earned {
		w := l.head
		l.head, l.granted = w.next, l.granted+w.size
		w.ready <- struct{}{}
	}
	if l.head != nil {
		l.timer.Reset(time.Millisecond)
	}
}

type lineWriter struct {
	w     io.Writer
	line  *line
	ready chan struct{}
	size  int
	next  *lineWriter
}

func (w *lineWriter) Write(p []byte) (int, error) {
	l := w.line
	l.mu.Lock()
	w.size, w.next = len(p), nil
	if l.head == nil {
		l.head = w
		l.timer.Reset(time.Millisecond)
	} else {
		l.tail.next = w
	}
	l.tail = w
	l.mu.Unlock()
	<-w.ready
	return w.w.Write(p)
}
