package main

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/jobs"
)

// TestGrid prints how every job of the grid does beside x/time, and fails if that misses the targets.
func TestGrid(t *testing.T) {
	header("Jobs of many files and slow calls, against x/time", "Jobs", "Under 90% of its rate", "Worst", "Median")
	for _, c := range []struct {
		name string
		grid []jobs.Job
		opts []bucket.Option
	}{
		{"No settings, and no pause between files", jobs.Grid(0), nil},
		{"`WithBurstTime(time.Second)`, and pauses of up to 400 ms", jobs.Grid(0, 100*time.Millisecond, 400*time.Millisecond),
			[]bucket.Option{bucket.WithBurstTime(time.Second)}},
	} {
		var ratios []float64
		synctest.Test(t, func(*testing.T) {
			for _, j := range c.grid {
				ratios = append(ratios, j.Run(j.Ours(bucket.MustNew(j.Limit, c.opts...)))/j.Run(j.XTime()))
			}
		})
		slices.Sort(ratios)
		behind, _ := slices.BinarySearch(ratios, 0.9)
		fmt.Printf("| %s | %d | %d | %.0f%% | %.0f%% |\n", c.name, len(ratios), behind, 100*ratios[0], 100*ratios[len(ratios)/2])
		if behind > len(ratios)/50 || ratios[0] < 0.8 {
			t.Errorf("%s: want at most 2%% of the jobs under 90%%, and none under 80%%", c.name)
		}
	}
}
