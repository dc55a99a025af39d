package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/internal/test/redistest"
	"github.com/throttle/throttle/internal/test/testkit"
)

// far measures nodes whose connections to Redis pass through delay lines.
func far() {
	redis.SetLogger(redistest.NoLog{})
	header("Round trips to Redis, ms", "Total", "Its highest second from the start", "Jain index", "The last node has the rate after")
	for _, roundTrips := range [][]int{{0, 0, 0}, {90, 90, 90}, {220, 220, 220, 220}, {450, 450, 450, 450, 450}, {500, 500}, {0, 30, 150, 500}} {
		f := withServer(func(server *redistest.Server, _ *redis.Client) []float64 { return farFleet(server, roundTrips) })
		fmt.Printf("| %v | %.1f%% | %.1f%% | %.3f | %.1f s |\n", roundTrips, f[0], f[1], f[2], f[3])
	}
}

// farFleet lets the nodes settle, observes them, and then cuts off all but the last without warning.
func farFleet(server *redistest.Server, roundTrips []int) []float64 {
	tallies, ends := make([]tally, len(roundTrips)), make([]func(), len(roundTrips))
	for i, ms := range roundTrips {
		client := redis.NewClient(&redis.Options{Dialer: func(context.Context, string, string) (net.Conn, error) {
			return dialDelayed(server.Addr, time.Duration(ms)*time.Millisecond)
		}})
		ctx, stop := context.WithCancel(context.Background())
		ends[i] = func() { stop(); _ = client.Close() }
		defer ends[i]()
		keepWriting(ctx, &tallies[i], testkit.Must(cluster.New(client, "bench", clusterRate)))
	}
	var seconds []float64
	for range 7 {
		seconds = append(seconds, percentOver(time.Second, tallies))
	}
	f := observe(tallies, clusterRate)
	for _, end := range ends[:len(ends)-1] {
		end()
	}
	alone := testkit.Timed(func() {
		for range 100 {
			if percentOver(250*time.Millisecond, tallies) >= 90 {
				return
			}
		}
	})
	return []float64{100 + f[crowdError], slices.Max(seconds), f[crowdJain], alone.Seconds()}
}

// keepWriting writes to t under lim until ctx ends.
func keepWriting(ctx context.Context, t *tally, lim throttle.Limiter) {
	t.over = new(atomic.Bool)
	go func() {
		w := throttle.NewWriter(t, lim, throttle.WithContext(ctx))
		for err := error(nil); err == nil; {
			_, err = w.Write(mebibyte)
		}
	}()
}

var mebibyte = make([]byte, throttle.MiB)

// percentOver returns what all tallies get in the next d, against clusterRate.
func percentOver(d time.Duration, tallies []tally) float64 {
	sum := func() (n int64) {
		for i := range tallies {
			n += tallies[i].bytes.Load()
		}
		return n
	}
	before := sum()
	took := testkit.Timed(func() { time.Sleep(d) })
	return 100 + offBy(float64(sum()-before), took, clusterRate)
}

// dialDelayed returns a connection to addr on which each reply takes roundTrip longer.
func dialDelayed(addr string, roundTrip time.Duration) (net.Conn, error) {
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	relay := func(dst io.WriteCloser, src io.Reader) {
		_, _ = io.Copy(dst, src)
		_ = dst.Close()
	}
	for _, way := range [][2]net.Conn{{server, far}, {far, server}} {
		out, in := newDelayLine(roundTrip / 2)
		go relay(in, way[1])
		go relay(way[0], out)
	}
	return near, nil
}
