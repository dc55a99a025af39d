package fair_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/period"
)

// nowhere is a connection whose reads and writes cost nothing.
type nowhere struct{ net.Conn }

func (nowhere) Read(p []byte) (int, error)  { return len(p), nil }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) LocalAddr() net.Addr         { return &net.TCPAddr{} }

// A smallCall is a read or a write that goes through one combination of wrapper and limiters.
type smallCall struct {
	name string
	call func([]byte) (int, error)
}

func smallCalls(ctx context.Context) []smallCall {
	const rate = 100 * throttle.GB
	key := func(lim throttle.Limiter) throttle.Limiter {
		return fair.NewKeyed(func(int) (throttle.Limiter, error) { return lim, nil }).Get(0)
	}
	write := func(lim throttle.Limiter) func([]byte) (int, error) { return throttle.NewWriter(nowhere{}, lim).Write }
	return []smallCall{
		{"write", write(newBucket(rate))},
		{"period", write(period.MustNew(rate))},
		{"read", throttle.NewReader(nowhere{}, newBucket(rate)).Read},
		{"conn", throttle.NewConn(nowhere{}, nil, newBucket(rate)).Write},
		{"context", throttle.NewWriter(nowhere{}, newBucket(rate), throttle.WithContext(ctx)).Write},
		{"chain", write(throttle.Chain(newBucket(rate), newBucket(rate)))},
		{"share", write(share(fair.New(newBucket(rate)), 1))},
		{"keyed chain", write(throttle.Chain(key(newBucket(rate)), key(share(fair.New(newBucket(rate)), 1))))},
	}
}

func BenchmarkBelowTheLimit(b *testing.B) {
	for _, c := range smallCalls(b.Context()) {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			p := make([]byte, 64)
			for b.Loop() {
				if _, err := c.call(p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// A countdown is a sink that fails after a number of writes.
type countdown struct{ left atomic.Int64 }

func (c *countdown) Write(p []byte) (int, error) {
	if c.left.Add(-1) < 0 {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

// BenchmarkCrowd runs at a fixed rate, so compare its CPU profiles and allocations, and not its times.
func BenchmarkCrowd(b *testing.B) {
	for _, name := range []string{"bucket", "shares"} {
		for _, streams := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", streams), func(b *testing.B) {
				b.ReportAllocs()
				total := newBucket(100 * throttle.MB)
				group, sink := fair.New(total), new(countdown)
				sink.left.Store(int64(b.N))
				var wg sync.WaitGroup
				for range streams {
					var lim throttle.Limiter = total
					if name == "shares" {
						lim = share(group, 1)
					}
					wg.Go(func() {
						w := throttle.NewWriter(sink, lim)
						for err := error(nil); err == nil; {
							_, err = w.Write(zeros[:throttle.KiB])
						}
					})
				}
				wg.Wait()
			})
		}
	}
}
