// Package jobs simulates programs that move many files to or from a store whose calls take time, under this module's
// wrappers and under x/time. It has to run in virtual time.
package jobs

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
)

// A Job moves one file after another in each of its streams, with a new wrapper for each file.
type Job struct {
	Limit   throttle.Rate
	Latency time.Duration // of each call to the store
	Link    float64       // the store's speed as a multiple of the limit, or zero if bytes take no time
	Buffer  int
	File    time.Duration // the size of a file, as time at the limit; zero is endless
	Pause   time.Duration // other work after each file
	Reads   bool
	Streams int
}

func (j Job) String() string { type fields Job; return fmt.Sprintf("%+v", fields(j)) }

// Grid returns a job for each combination of the settings, with the given pauses.
func Grid(pauses ...time.Duration) []Job {
	const ms = time.Millisecond
	all := []Job{{}}
	all = vary(all, func(j *Job, v throttle.Rate) { j.Limit = v }, 100*throttle.KB, throttle.MB, 8*throttle.MB)
	all = vary(all, func(j *Job, v time.Duration) { j.Latency = v }, 0, 4*ms, 15*ms, 45*ms, 110*ms, 250*ms)
	all = vary(all, func(j *Job, v float64) { j.Link = v }, 0, 1.5, 4)
	all = vary(all, func(j *Job, v int) { j.Buffer = v }, 32*throttle.KiB, 256*throttle.KiB, throttle.MiB)
	all = vary(all, func(j *Job, v bool) { j.Reads = v }, false, true)
	all = vary(all, func(j *Job, v int) { j.Streams = v }, 1, 4)
	files := vary(all, func(j *Job, v time.Duration) { j.File = v }, 30*ms, 150*ms, time.Second)
	return append(all, vary(files, func(j *Job, v time.Duration) { j.Pause = v }, pauses...)...)
}

func vary[T any](jobs []Job, set func(*Job, T), values ...T) (varied []Job) {
	for _, j := range jobs {
		for _, v := range values {
			set(&j, v)
			varied = append(varied, j)
		}
	}
	return varied
}

// A Wrap returns the limited form of one file's Read or Write.
type Wrap func(ctx context.Context, store io.ReadWriter) func([]byte) (int, error)

// Ours wraps each file with lim.
func (j Job) Ours(lim throttle.Limiter) Wrap {
	return func(ctx context.Context, store io.ReadWriter) func([]byte) (int, error) {
		if j.Reads {
			return throttle.NewReader(store, lim, throttle.WithContext(ctx)).Read
		}
		return throttle.NewWriter(store, lim, throttle.WithContext(ctx)).Write
	}
}

// XTime wraps each file in the usual way, with a burst of one second that starts empty.
func (j Job) XTime() Wrap {
	lim := rate.NewLimiter(rate.Limit(j.Limit), int(j.Limit))
	lim.AllowN(time.Now(), lim.Burst())
	return func(ctx context.Context, store io.ReadWriter) func([]byte) (int, error) {
		return func(p []byte) (int, error) {
			n := min(len(p), lim.Burst())
			if err := lim.WaitN(ctx, n); err != nil {
				return 0, err
			}
			return store.Write(p[:n])
		}
	}
}

// Run returns the part of the limit that the job reaches, once it has run for a while.
func (j Job) Run(wrap Wrap) float64 {
	window := max(8*time.Second, 50*(j.Latency+j.Pause))
	s := &store{job: j, from: time.Now().Add(window / 4)}
	s.until = s.from.Add(window)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for i := range j.Streams {
		wg.Go(func() {
			time.Sleep((j.Latency + j.Pause) * time.Duration(i) / time.Duration(j.Streams))
			for j.moveFile(wrap(ctx, s)) == nil {
				time.Sleep(j.Pause)
			}
		})
	}
	time.Sleep(time.Until(s.until) + 2*time.Second) // the calls that began in the window have to end
	cancel()
	wg.Wait()
	return s.measured / window.Seconds() / float64(j.Limit)
}

var buffer = make([]byte, throttle.MiB) // nobody reads or writes it

func (j Job) moveFile(call func([]byte) (int, error)) error {
	size := int(j.File.Seconds() * float64(j.Limit))
	for moved := 0; j.File == 0 || moved < size; {
		p := buffer[:j.Buffer]
		if j.File > 0 {
			p = p[:min(len(p), size-moved)]
		}
		n, err := call(p)
		if err != nil {
			return err
		}
		moved += n
	}
	return nil
}

// A store serves the latencies of concurrent calls together, and their bytes one after another.
type store struct {
	job         Job
	from, until time.Time // the window that is measured

	mu       sync.Mutex
	lastEnd  time.Time
	measured float64
}

func (s *store) Read(p []byte) (int, error) { return s.Write(p) }

func (s *store) Write(p []byte) (int, error) {
	time.Sleep(time.Until(s.schedule(len(p))))
	return len(p), nil
}

// schedule returns when a call of n bytes that starts now ends. It spreads those bytes over the time since the last
// call ended, so that the result does not depend on which side of the window's edge a large call falls.
func (s *store) schedule(n int) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.lastEnd
	if last.IsZero() {
		last = time.Now()
	}
	s.lastEnd = latest(last, time.Now().Add(s.job.Latency)).Add(time.Nanosecond)
	if s.job.Link > 0 {
		s.lastEnd = s.lastEnd.Add(time.Duration(float64(n) / s.job.Link / float64(s.job.Limit) * float64(time.Second)))
	}
	inside := min(s.lastEnd.Sub(last), s.until.Sub(last)) - max(0, s.from.Sub(last))
	s.measured += float64(n) * max(0, inside.Seconds()) / s.lastEnd.Sub(last).Seconds()
	return s.lastEnd
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
