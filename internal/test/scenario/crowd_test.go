package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/internal/test/tlstest"
)

func TestLargeWaitsReturnOneAfterAnother(t *testing.T) {
	const r, block = 10 * throttle.MiB, 4 * throttle.MiB
	for name, newLimiter := range map[string]func() throttle.Limiter{
		"a bucket": func() throttle.Limiter { return newBucket(r) },
		"a chain":  func() throttle.Limiter { return throttle.Chain(newBucket(2*r), newBucket(r)) },
		"a share":  func() throttle.Limiter { return share(fair.New(newBucket(r))) },
		"Unwrap":   func() throttle.Limiter { return &wrapped{Limiter: newBucket(r)} },
		"x/time":   func() throttle.Limiter { return throttle.Adapt(rate.NewLimiter(r, r/100)) },
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			var returned testkit.Meter
			var wg sync.WaitGroup
			lim, ctx := newLimiter(), testkit.For(t, 10100*time.Millisecond)
			for range 20 {
				wg.Go(func() {
					for throttle.WaitN(ctx, lim, block) == nil {
						returned.Add(block)
					}
				})
			}
			wg.Wait()
			testkit.Near(t, "bytes", returned.Total(), 25*block, 0)
			testkit.Within(t, "the busiest second", returned.Peak(time.Second), block, 3*block)
		})
	}
}

func TestALargeWaitHoldsUpOnlyOtherLargeWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(throttle.MB)
		go func() { _ = throttle.WaitN(testkit.For(t, 5*time.Second), lim, throttle.GB) }()
		synctest.Wait()
		testkit.Within(t, "a small wait", testkit.Timed(func() { testkit.OK(throttle.WaitN(t.Context(), lim, 1000)) }), 0, 20*time.Millisecond)
		took := testkit.Timed(func() { testkit.Must(throttle.NewWriter(io.Discard, lim).Write(scratch[:throttle.MB])) })
		testkit.Near(t, "a write", took, 2*time.Second, 0.02)
		if err := throttle.WaitN(testkit.For(t, time.Second), lim, 100_000); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a large wait that ran out of time returned %v", err)
		}
		testkit.OK(throttle.WaitN(t.Context(), lim, 100_000)) // once the first has left
	})
}

// A byTenant limits each caller by the limiter in its context.
type byTenant struct{ throttle.Limiter }

func (byTenant) Chunk() int { return 1 }

func (b byTenant) Take(ctx context.Context, n int) (int, error) {
	return ctx.Value(b).(throttle.Limiter).Take(ctx, n)
}

// A tagged limiter cannot be the key of a map.
type tagged struct {
	throttle.Limiter
	_ []string
}

func (t tagged) Unwrap() throttle.Limiter { return t.Limiter }

func TestLargeWaitsOnAUsersLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenants := byTenant{throttle.Chain()}
		for _, lim := range []throttle.Limiter{tenants, throttle.Chain(tenants, tenants)} {
			go func() { _ = throttle.WaitN(context.WithValue(t.Context(), tenants, newBucket(1)), lim, 1000) }()
			synctest.Wait()
			fast := context.WithValue(testkit.For(t, time.Second), tenants, newBucket(throttle.MB))
			if err := throttle.WaitN(fast, lim, 1000); err != nil {
				t.Errorf("under %T, a slow tenant held up a fast one: %v", lim, err)
			}
		}
		testkit.OK(throttle.WaitN(t.Context(), tagged{Limiter: newBucket(1000)}, 1000))
	})
}

// busyConnections keeps n connections reading or writing until the test ends.
func busyConnections(t *testing.T, n int, reads bool, limit func() throttle.Limiter) *store {
	s := &store{cost: roundTrip(0)}
	for range n {
		lim := limit()
		c := throttle.NewConn(tcpStore{store: s}, lim, lim, throttle.WithContext(t.Context()))
		go func() {
			for err := error(nil); err == nil; {
				if reads {
					_, err = c.Read(scratch[:32*throttle.KiB])
				} else {
					_, err = c.Write(scratch[:32*throttle.KiB])
				}
			}
		}()
	}
	return s
}

func TestAHandshakeEndsSoonInACrowd(t *testing.T) {
	testkit.Simulation(t)
	const r = 300 * throttle.KB
	for name, limits := range map[string]func(throttle.Limiter) func() throttle.Limiter{
		"a bucket": func(total throttle.Limiter) func() throttle.Limiter { return func() throttle.Limiter { return total } },
		"chains": func(total throttle.Limiter) func() throttle.Limiter {
			return func() throttle.Limiter { return throttle.Chain(newBucket(r), total) }
		},
		"a user's limiter": func(total throttle.Limiter) func() throttle.Limiter {
			return func() throttle.Limiter { return struct{ throttle.Limiter }{total} }
		},
	} {
		for _, reads := range []bool{false, true} {
			testkit.Virtual(t, fmt.Sprint(name, "/", reads), func(t *testing.T) {
				total := newBucket(r)
				next := limits(total)
				busyConnections(t, 1000, reads, next)
				time.Sleep(3 * time.Second)
				total.Charge(1) // a read has to wait for the charges of others
				near, far := net.Pipe()
				lim := next()
				took := testkit.Timed(func() {
					_, _, err := tlstest.Pair(near, throttle.NewConn(far, lim, lim))
					testkit.OK(err)
				})
				testkit.Within(t, "the handshake", took, 0, time.Second)
				testkit.Near(t, "bytes in all", float64(total.Stats().Bytes), r*(3+took.Seconds()), 0.02)
			})
		}
	}
}

func TestAFloodOfNewConnectionsLeavesHalfToTheOld(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		const r = 300 * throttle.KB
		lim := newBucket(r)
		old := busyConnections(t, 50, false, func() throttle.Limiter { return lim })
		for range 20 {
			go func() {
				for err := error(nil); err == nil; {
					c := throttle.NewConn(tcpStore{store: &store{cost: roundTrip(0)}}, nil, lim, throttle.WithContext(t.Context()))
					_, err = c.Write(scratch[:1448])
				}
			}()
		}
		total, _ := old.during(10 * time.Second)
		testkit.Within(t, "the rate of the old connections", total/10, r*48/100, r)
	})
}

func TestNewConnectionsThatGiveUpDoNotStarveTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const r = 300 * throttle.KB
		lim := newBucket(r)
		old := busyConnections(t, 10, false, func() throttle.Limiter { return lim })
		write := func(ctx context.Context) error {
			c := throttle.NewConn(tcpStore{store: &store{cost: roundTrip(0)}}, nil, lim, throttle.WithContext(ctx))
			_, err := c.Write(scratch[:1448])
			return err
		}
		for range 5 {
			go func() {
				for err := error(nil); err == nil; {
					err = write(t.Context())
				}
			}()
		}
		var impatient sync.WaitGroup
		impatient.Go(func() {
			for range 500 {
				_ = write(testkit.For(t, 100*time.Microsecond))
				time.Sleep(1900 * time.Microsecond)
			}
		})
		total, _ := old.during(time.Second)
		testkit.Within(t, "the rate of the old connections", total, r*45/100, r)
		impatient.Wait()
	})
}
