package main

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// xTimeAsUsual has the burst that most programs give it.
var xTimeAsUsual = contender{"x/time", func(rate, _ int64) limit { return xTime.make(rate, rate) }}

// smallStream measures how long the writes of a light stream wait beside bulk copies under the same limit.
func smallStream() {
	subjects := []contender{ourBucket, ourShares, xTimeAsUsual}
	header("The wait of a 64 B write: median, longest", subjects[0].name, subjects[1].name, subjects[2].name)
	for _, rate := range []int64{throttle.MB, 10 * throttle.MB} {
		for _, copies := range []int{4, 32} {
			fmt.Printf("| Beside %d copies at %v |", copies, throttle.Rate(rate))
			for _, f := range medians(1, subjects, func(c contender) []float64 { return waitsBeside(c.make(rate, 0), copies) }) {
				fmt.Printf(" %.1f ms, %.1f ms |", f[0], f[1])
			}
			fmt.Println()
		}
	}
}

// waitsBeside returns the median and the longest wait in milliseconds, of writes 20 ms apart for 4 s.
func waitsBeside(l limit, copies int) []float64 {
	var over atomic.Bool
	var bulk sync.WaitGroup
	for range copies {
		bulk.Go(func() { _, _ = io.Copy(l.wrap(&tally{over: &over}), testkit.Zeros{}) })
	}
	time.Sleep(time.Second)
	var waits []float64
	for w, start := l.wrap(io.Discard), time.Now(); time.Since(start) < 4*time.Second; time.Sleep(20 * time.Millisecond) {
		took := testkit.Timed(func() { testkit.Must(w.Write(make([]byte, 64))) })
		waits = append(waits, took.Seconds()*1000)
	}
	over.Store(true)
	bulk.Wait()
	slices.Sort(waits)
	return []float64{waits[len(waits)/2], waits[len(waits)-1]}
}
