package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// send writes total bytes to w, size at a time.
func send(w io.Writer, total, size int64) {
	for p := make([]byte, size); total > 0; total -= size {
		testkit.Must(w.Write(p[:min(total, size)]))
	}
}

// peak returns the most that m saw in any 100 ms, against what a rate should bring.
func peak(m *testkit.Meter, rate int64) float64 {
	return float64(m.Peak(100*time.Millisecond)) / float64(rate) * 10
}

// accuracy measures the rate and the smoothness on the real clock.
func accuracy() {
	trial := func(c contender, rate, burst, total, size int64) []float64 {
		var m testkit.Meter
		took := testkit.Timed(func() { send(c.make(rate, burst).wrap(&m), total, size) })
		return []float64{offBy(float64(total), took, rate), peak(&m, rate)}
	}
	header("bucket, 3 s in writes of up to 30 MB", "Rate error", "Peak 100 ms")
	for _, rate := range []int64{10 * throttle.KB, throttle.MB, 100 * throttle.MB, 5 * throttle.GB} {
		f := medians(3, []contender{ourBucket}, func(c contender) []float64 { return trial(c, rate, 0, 3*rate, 30*throttle.MB) })[0]
		fmt.Printf("| %v | %+.2f%% | %.2f× |\n", throttle.Rate(rate), f[0], f[1])
	}

	header("100 MB/s with a 4 KiB burst, in 4 KiB writes", "Rate error")
	subjects := []contender{ourBucket, xTime, juju}
	for i, f := range medians(3, subjects, func(c contender) []float64 { return trial(c, 100*throttle.MB, 4096, 20*throttle.MB, 4096) }) {
		fmt.Printf("| %s | %+.1f%% |\n", subjects[i].name, f[0])
	}
}

// wake measures how long a 32 KiB write at 1,000 B/s takes to return after an event.
func wake() {
	const patience = 250 * time.Millisecond
	events := []func(limit, net.Conn) (possible bool){
		func(_ limit, c net.Conn) bool { return c.Close() == nil },
		func(_ limit, c net.Conn) bool { return c.SetWriteDeadline(time.Now()) == nil },
		func(l limit, _ net.Conn) bool {
			if l.setRate != nil {
				l.setRate(100 * throttle.GB)
			}
			return l.setRate != nil
		},
	}
	header("A blocked write sees", "`Close`", "A deadline", "A higher rate")
	for i, figures := range medians(11, contenders, func(c contender) (seconds []float64) {
		for _, event := range events {
			conn, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			l := c.make(1000, 0)
			w := l.wrap(conn)
			if l.conn != nil {
				conn = l.conn(conn)
				w = conn
			}
			done := make(chan time.Time, 1)
			go func() { _, _ = w.Write(make([]byte, 32*throttle.KiB)); done <- time.Now() }()
			time.Sleep(10*time.Millisecond + rand.N(10*time.Millisecond))
			start, took := time.Now(), time.Duration(-1)
			if event(l, conn) {
				select {
				case at := <-done:
					took = at.Sub(start)
				case <-time.After(patience):
					took = patience
				}
			}
			seconds = append(seconds, took.Seconds())
			_ = conn.Close()
		}
		return seconds
	}) {
		fmt.Print("| ", contenders[i].name)
		for _, s := range figures {
			switch {
			case s < 0:
				fmt.Print(" | not offered")
			case s >= patience.Seconds():
				fmt.Print(" | over ", patience)
			default:
				fmt.Printf(" | %.3f ms", s*1000)
			}
		}
		fmt.Println(" |")
	}
}

// shape prints bytes against time for 2 MB at 1 MB/s in 256 KiB writes.
func shape([]string) {
	for _, c := range []contender{ourBucket, ourPeriod, xTime, juju, flowRate} {
		send(c.make(throttle.MB, 0).wrap(newTrace(c.name)), 2*throttle.MB, 256*throttle.KiB)
	}
	pv := exec.Command("pv", "-qL", fmt.Sprint(throttle.MB))
	pv.Stdin, pv.Stdout = io.LimitReader(testkit.Zeros{}, 2*throttle.MB), newTrace("pv")
	testkit.OK(pv.Run())
}

// A trace prints a line for each write.
type trace struct {
	name  string
	start time.Time
	total int
}

func newTrace(name string) *trace {
	fmt.Println(name, 0, 0)
	return &trace{name: name, start: time.Now()}
}

func (t *trace) Write(p []byte) (int, error) {
	t.total += len(p)
	_, err := fmt.Println(t.name, time.Since(t.start).Seconds(), float64(t.total)/throttle.MB)
	return len(p), err
}
