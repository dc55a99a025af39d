package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

const (
	localRate   = 10 * throttle.MB
	localWindow = 10 * time.Second
	jobBytes    = throttle.MB
)

// withShare runs a trial with the path of a new shared file.
func withShare(trial func(path string)) {
	dir := testkit.Must(os.MkdirTemp("", "throttle-bench"))
	defer func() { testkit.OK(os.RemoveAll(dir)) }()
	trial(filepath.Join(dir, "share"))
}

// oneMachine measures one limit for real processes, by what arrives from them over loopback.
func oneMachine() {
	header("Processes on one file at 10 MB/s, for 10 s", "Rate error", "Worst error of a share")
	for _, n := range []int{1, 10, 200} {
		withShare(func(path string) {
			total, worst := weightedMembers(path, n)
			fmt.Printf("| %d | %+.2f%% | %.1f%% |\n", n, total, worst)
		})
	}
	for _, n := range []int{1, 8} {
		withShare(func(path string) { fmt.Printf("| Jobs of 1 MB, %d at a time | %+.2f%% | |\n", n, shortJobs(path, n)) })
	}
}

// runMember starts a process that sends up to size bytes, and counts them until it ends or the tally is over.
func runMember(t *tally, path string, weight int, size int64) {
	c, wait := peer("member", path, strconv.Itoa(weight), strconv.FormatInt(size, 10))
	defer wait()
	_, _ = io.Copy(t, c)
}

func member(args []string) {
	lim := testkit.Must(local.Open(args[1], localRate, local.WithWeight(testkit.Must(strconv.Atoi(args[2])))))
	w := throttle.NewWriter(testkit.Must(net.Dial("tcp", args[0])), lim)
	_, _ = io.CopyN(w, testkit.Zeros{}, testkit.Must(strconv.ParseInt(args[3], 10, 64)))
	testkit.OK(lim.Close())
}

// weightedMembers returns the error of the total and the largest of any member's share, in percent.
func weightedMembers(path string, n int) (total, worst float64) {
	tallies, over, weights := make([]tally, n), new(atomic.Bool), 0
	var wg sync.WaitGroup
	defer wg.Wait()
	defer over.Store(true)
	for i := range tallies {
		tallies[i].over, weights = over, weights+i%4+1
		wg.Go(func() { runMember(&tallies[i], path, i%4+1, math.MaxInt64) })
	}
	observer := testkit.Must(local.Open(path, throttle.Unlimited))
	for testkit.Must(observer.Inspect(context.Background())).Nodes < n {
		time.Sleep(100 * time.Millisecond)
	}
	testkit.OK(observer.Close())
	time.Sleep(time.Second)

	for i := range tallies {
		tallies[i].bytes.Store(0)
	}
	took := testkit.Timed(func() { time.Sleep(localWindow) })
	for i := range tallies {
		got := float64(tallies[i].bytes.Load())
		total += got
		worst = max(worst, math.Abs(offBy(got, took, int64(localRate*(i%4+1)/weights))))
	}
	return offBy(total, took, localRate), worst
}

// shortJobs returns the error of the total in percent, while n loops each start one process after another.
func shortJobs(path string, n int) float64 {
	sum := tally{over: new(atomic.Bool)}
	var wg sync.WaitGroup
	defer wg.Wait()
	defer sum.over.Store(true)
	for range n {
		wg.Go(func() {
			for !sum.over.Load() {
				runMember(&sum, path, 1, jobBytes)
			}
		})
	}
	time.Sleep(time.Second)
	sum.bytes.Store(0)
	took := testkit.Timed(func() { time.Sleep(localWindow) })
	return offBy(float64(sum.bytes.Load()), took, localRate)
}
