package main

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
)

// nowhere is a connection whose reads and writes cost nothing.
type nowhere struct{ net.Conn }

func (nowhere) Read(p []byte) (int, error)  { return len(p), nil }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) LocalAddr() net.Addr         { return &net.TCPAddr{} }

type callCase struct {
	name       string
	goroutines int
	make       func() func() func([]byte) (int, error) // a limit, then a stream, then its call
}

func writes(c contender, name string, goroutines int, rate int64) callCase {
	return callCase{c.name + name, goroutines, func() func() func([]byte) (int, error) {
		l := c.make(rate, 0)
		return func() func([]byte) (int, error) { return l.wrap(nowhere{}).Write }
	}}
}

// calls measures a 64 B call that stays below the limit, and the allocations of one that waits.
func calls() { withShare(callsWith) }

func callsWith(share string) {
	const rate = 50 * throttle.GB
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	other := func(name string, call func(throttle.Limiter) func([]byte) (int, error)) callCase {
		return callCase{name, 1, func() func() func([]byte) (int, error) {
			return func() func([]byte) (int, error) { return call(testkit.Must(bucket.New(rate))) }
		}}
	}
	cases := []callCase{
		writes(juju, "", 1, rate), writes(xTime, "", 1, rate), writes(flowRate, "", 1, rate),
		writes(bareCounter, "", 1, rate),
		writes(ourBucket, "", 1, rate), writes(ourPeriod, "", 1, rate), writes(ourShares, "", 1, rate),
		other("local", func(throttle.Limiter) func([]byte) (int, error) {
			return throttle.NewWriter(nowhere{}, testkit.Must(local.Open(share, rate))).Write
		}),
		other("bucket, read", func(lim throttle.Limiter) func([]byte) (int, error) { return throttle.NewReader(nowhere{}, lim).Read }),
		other("bucket, `ThrottledConn`", func(lim throttle.Limiter) func([]byte) (int, error) {
			return throttle.NewConn(nowhere{}, nil, lim).Write
		}),
		other("bucket, `WithContext`", func(lim throttle.Limiter) func([]byte) (int, error) {
			return throttle.NewWriter(nowhere{}, lim, throttle.WithContext(ctx)).Write
		}),
		other("key, chain of bucket and share", func(total throttle.Limiter) func([]byte) (int, error) {
			group := fair.New(total)
			buckets := fair.NewKeyed(func(string) (throttle.Limiter, error) { return bucket.New(rate) })
			shares := fair.NewKeyed(func(string) (throttle.Limiter, error) { return group.Share(1) })
			return throttle.NewConn(nowhere{}, nil, throttle.Chain(buckets.Get("host"), shares.Get("host"))).Write
		}),
		writes(juju, ", two goroutines", 2, rate), writes(xTime, ", two goroutines", 2, rate),
		writes(ourBucket, ", two goroutines", 2, rate),
	}
	figures := medians(7, cases, func(c callCase) []float64 { return c.measure(1_000_000) })
	best := min(figures[0][0], figures[1][0], figures[2][0])
	header("64 B write below the limit", "ns", "Speed against the best peer's write", "Allocations")
	for i, f := range figures {
		fmt.Printf("| %s | %.1f | %.1f× | %.0f |\n", cases[i].name, f[0], best/f[0], f[1])
	}

	time.Sleep(time.Second) // the members of local go idle, and so stop allocating
	header("A write that waits", "Allocations")
	for _, c := range []contender{ourBucket, xTime, juju} {
		fmt.Printf("| %s | %.1f |\n", c.name, writes(c, "", 1, 6400).measure(100)[1])
	}
}

// measure returns the nanoseconds and allocations of one call.
func (c callCase) measure(n int) []float64 {
	stream := c.make()
	var done sync.WaitGroup
	start := make(chan struct{})
	for range c.goroutines {
		call, p := stream(), make([]byte, 64)
		testkit.Must(call(p))
		done.Go(func() {
			<-start
			for range n / c.goroutines {
				if _, err := call(p); err != nil {
					panic(err)
				}
			}
		})
	}
	time.Sleep(time.Millisecond)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	took := testkit.Timed(func() { close(start); done.Wait() })
	runtime.ReadMemStats(&after)
	return []float64{float64(took) / float64(n), float64(after.Mallocs-before.Mallocs) / float64(n)}
}
