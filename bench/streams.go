package main

import (
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
)

// A tally is the sink of one stream. It fails once the trial is over.
type tally struct {
	bytes, writes atomic.Int64
	over          *atomic.Bool
}

func (t *tally) Write(p []byte) (int, error) {
	if t.over.Load() {
		return 0, io.ErrClosedPipe
	}
	t.bytes.Add(int64(len(p)))
	t.writes.Add(1)
	return len(p), nil
}

// The figures of a crowd.
const (
	crowdError = iota
	crowdJain
	crowdCPU
	crowdWriteCPU
	crowdFirst
	crowdPeak
	crowdWriteSize
	crowdMemory
)

// crowd runs n busy streams under one limit. When they have settled, it observes them.
func crowd(c contender, rate int64, n int, writeSize func(stream int) int) []float64 {
	l, data := c.make(rate, 0), make([]byte, throttle.MiB)
	var over atomic.Bool
	tallies := make([]tally, n)
	memory := memoryInUse()
	var wg sync.WaitGroup
	for i := range tallies {
		tallies[i].over = &over
		wg.Go(func() {
			for w, err := l.wrap(&tallies[i]), error(nil); err == nil; {
				_, err = w.Write(data[:writeSize(i)])
			}
		})
	}
	time.Sleep(300 * time.Millisecond)
	memory = memoryInUse() - memory
	time.Sleep(300 * time.Millisecond)
	figures := observe(tallies, rate)
	over.Store(true)
	wg.Wait()
	return append(figures, memory/float64(n))
}

// observe returns the figures of the next 3 s, up to crowdWriteSize.
func observe(tallies []tally, rate int64) []float64 {
	shares := make([]float64, len(tallies))
	var writes, total float64
	sample := func(sign float64) {
		for i := range tallies {
			bytes := sign * float64(tallies[i].bytes.Load())
			shares[i], total, writes = shares[i]+bytes, total+bytes, writes+sign*float64(tallies[i].writes.Load())
		}
	}
	start, cpu := time.Now(), cpuTime()
	sample(-1)
	most := 0.0
	for before, since := -total, start; time.Since(start) < 3*time.Second; {
		time.Sleep(100 * time.Millisecond)
		var now float64
		for i := range tallies {
			now += float64(tallies[i].bytes.Load())
		}
		most = max(most, (now-before)/time.Since(since).Seconds()/float64(rate))
		before, since = now, time.Now()
	}
	took, cpu := time.Since(start), cpuTime()-cpu
	sample(1)
	return []float64{offBy(total, took, rate), jain(shares), cpu, cpu / writes * 1e6, shares[0] / total * 100, most, total / writes}
}

func memoryInUse() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

func kibibyte(int) int { return throttle.KiB }

func streams() {
	header("10,000 streams of 1 KiB writes on 100 MB/s", "Rate error", "Jain index", "Peak 100 ms", "Bytes a write", "CPU s in 3 s")
	subjects := []contender{ourBucket, ourShares, xTime, juju, bareQueue}
	for i, f := range medians(5, subjects, func(c contender) []float64 { return crowd(c, 100*throttle.MB, 10_000, kibibyte) }) {
		fmt.Printf("| %s | %+.2f%% | %.3f | %.2f× | %.0f | %.2f |\n",
			subjects[i].name, f[crowdError], f[crowdJain], f[crowdPeak], f[crowdWriteSize], f[crowdCPU])
	}

	header("512 B writes on 100 MB/s", "CPU µs a grant", "Bytes a stream", "Rate error")
	sizes := []int{1000, 10_000, 100_000}
	for _, c := range []contender{ourBucket, ourShares} {
		for i, f := range medians(3, sizes, func(n int) []float64 { return crowd(c, 100*throttle.MB, n, func(int) int { return 512 }) }) {
			fmt.Printf("| %s, %d streams | %.2f | %.0f | %+.2f%% |\n", c.name, sizes[i], f[crowdWriteCPU], f[crowdMemory], f[crowdError])
		}
	}
}

func fairness() {
	header("One 1 MiB writer and nine 1 KiB writers on 100 MB/s", "Rate error", "Jain index", "The large writer's part")
	subjects := []contender{ourShares, ourBucket, xTime, juju}
	size := func(stream int) int {
		if stream == 0 {
			return throttle.MiB
		}
		return throttle.KiB
	}
	for i, f := range medians(3, subjects, func(c contender) []float64 { return crowd(c, 100*throttle.MB, 10, size) }) {
		fmt.Printf("| %s | %+.2f%% | %.3f | %.1f%% |\n", subjects[i].name, f[crowdError], f[crowdJain], f[crowdFirst])
	}
}
