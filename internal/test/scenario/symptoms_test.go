package scenario

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/jobs"
	"github.com/throttle/throttle/internal/test/testkit"
)

// These tests hold the figures and the remedies of docs/troubleshooting.md.

func TestPausesBetweenSmallFilesNeedALongerBurstTime(t *testing.T) {
	testkit.Simulation(t)
	for burstTime, want := range map[time.Duration]float64{50 * time.Millisecond: 0.75, 100 * time.Millisecond: 1} {
		testkit.Virtual(t, burstTime.String(), func(t *testing.T) {
			w := throttle.NewWriter(io.Discard, bucket.MustNew(200*throttle.KB, bucket.WithBurstTime(burstTime)))
			took := testkit.Timed(func() {
				for range 100 {
					time.Sleep(100 * time.Millisecond)
					testkit.Must(w.Write(make([]byte, 30*throttle.KB)))
				}
			})
			testkit.Near(t, "part of the rate", 15/took.Seconds(), want, 0.01)
		})
	}
}

func TestABodyThatIsReadTwiceIsPaidTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := bytes.NewReader(make([]byte, throttle.MB))
		body := throttle.NewReader(file, bucket.MustNew(throttle.MB))
		took := testkit.Timed(func() {
			for range 2 {
				testkit.Must(io.Copy(io.Discard, body))
				testkit.Must(file.Seek(0, io.SeekStart))
			}
		})
		testkit.Near(t, "time", took, 2*time.Second, 0.01)
	})
}

func TestASmallMessageInACrowdWaitsLessWithAShare(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct {
		shares      bool
		least, most time.Duration
	}{"one bucket": {false, 4 * time.Second, 6 * time.Second}, "shares": {true, 0, 100 * time.Millisecond}} {
		testkit.Virtual(t, name, func(t *testing.T) {
			total := bucket.MustNew(100 * throttle.KB)
			var bulk, handshakes throttle.Limiter = total, total
			if c.shares {
				group := fair.New(total)
				bulk, handshakes = testkit.Must(group.Share(1)), testkit.Must(group.Share(1))
			}
			for range 1000 {
				go func() { _, _ = throttle.NewWriter(io.Discard, bulk, throttle.WithContext(t.Context())).Write(scratch) }()
			}
			time.Sleep(10 * time.Second)
			testkit.Within(t, "wait", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), handshakes, 300)) }), c.least, c.most)
		})
	}
}

func TestARateBelowOneASecondIsAHigherCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := bucket.MustNew(6) // a minute
		testkit.Near(t, "time for an item", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, 60)) }), 10*time.Second, 0.001)
	})
}

func TestAJobThatStopsForOtherWorkNeedsABurstTime(t *testing.T) {
	testkit.Simulation(t)
	j := jobs.Job{Limit: 10 * throttle.MiB, Buffer: throttle.MiB, File: 400 * time.Millisecond, Pause: 300 * time.Millisecond, Streams: 1}
	synctest.Test(t, func(t *testing.T) {
		testkit.Near(t, "by default", j.Run(j.Ours(bucket.MustNew(j.Limit))), 0.62, 0.03)
		testkit.Near(t, "with a burst time", j.Run(j.Ours(bucket.MustNew(j.Limit, bucket.WithBurstTime(time.Second)))), 1, 0.02)
	})
}
