package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/internal/test/testkit"
)

const (
	batchInterval = 250 * time.Millisecond
	batchRun      = 40 * time.Second
)

// receivers are the ways to run a receiver, by the longest interval that each allows.
var receivers = []struct {
	name string
	opts []backpressure.Option
}{
	{"Spark", []backpressure.Option{backpressure.WithMaxInterval(batchInterval)}},
	{"default", nil},
	{"WithMaxInterval", []backpressure.Option{backpressure.WithMaxInterval(10 * time.Second)}},
}

// runReceivers floods all of them at once, in real time. Their sink takes 300 ms for a batch and 0.1 ms for a row.
func runReceivers() (start time.Time, decisions [][]backpressure.Decision) {
	sink := func(_ context.Context, rows []int) error {
		time.Sleep(300*time.Millisecond + time.Duration(len(rows))*100*time.Microsecond)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), batchRun)
	defer cancel()
	start, decisions = time.Now(), make([][]backpressure.Decision, len(receivers))
	var wg sync.WaitGroup
	for i, c := range receivers {
		wg.Go(func() {
			report := backpressure.WithReport(func(d backpressure.Decision) { decisions[i] = append(decisions[i], d) })
			r := testkit.Must(backpressure.NewReceiver(batchInterval, nil, sink, append(c.opts, report, backpressure.WithInitialRate(5000))...))
			for err := error(nil); err == nil; {
				err = r.Store(ctx, 0)
			}
			_, _ = r.Close(ctx) // what is left is not measured
		})
	}
	wg.Wait()
	return start, decisions
}

func batches() {
	header("A sink that takes 300 ms + 0.1 ms a row", "Rows a second", "Of what full batches give", "Interval")
	start, all := runReceivers()
	for i, decisions := range all {
		for decisions[0].Batch.Finished.Sub(start) < batchRun/2 {
			decisions = decisions[1:]
		}
		var rows int64
		for _, d := range decisions[1:] {
			rows += d.Batch.Size
		}
		last := decisions[len(decisions)-1]
		rate := float64(rows) / last.Batch.Finished.Sub(decisions[0].Batch.Finished).Seconds()
		fmt.Printf("| %s | %.0f | %.0f%% | %.2f s |\n", receivers[i].name, rate, 100*rate/(10_000/1.3), last.Interval.Seconds())
	}
}

// collapse prints each decision, for a plot.
func collapse([]string) {
	start, all := runReceivers()
	for i, decisions := range all {
		for _, d := range decisions {
			fmt.Println(receivers[i].name, d.Batch.Finished.Sub(start).Seconds(), int64(d.Rate), d.Interval.Seconds())
		}
	}
}
