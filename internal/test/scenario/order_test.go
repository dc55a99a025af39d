package scenario

import (
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/callsize"
	"github.com/throttle/throttle/internal/clock"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/internal/test/tlstest"
	"github.com/throttle/throttle/period"
)

func TestASmallWriteDoesNotQueueBehindCopies(t *testing.T) {
	testkit.Simulation(t)
	all := maps.Clone(layouts)
	all["Hadoop's period"] = func(_ *testing.T, r throttle.Rate) func() throttle.Limiter { return same(period.MustNew(r)) }
	all["shares of Hadoop's period"] = func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		group := fair.New(period.MustNew(r))
		return func() throttle.Limiter { return share(group) }
	}
	for name, layout := range all {
		for _, copies := range []int{4, 32} {
			testkit.Virtual(t, fmt.Sprint(name, "/", copies), func(t *testing.T) {
				next := layout(t, throttle.MB)
				busy := busyConnections(t, copies, false, next)
				w := throttle.NewWriter(io.Discard, next())
				var waits []time.Duration
				for i := range 500 { // four times the credit of a new stream
					time.Sleep(time.Duration(10_000+i*37%1000) * time.Microsecond)
					waits = append(waits, testkit.Timed(func() { testkit.Must(w.Write(scratch[:64])) }))
				}
				slices.Sort(waits)
				testkit.Within(t, "the median wait", waits[250], 0, 2*time.Millisecond)
				testkit.Within(t, "the wait at p99", waits[495], 0, 12*time.Millisecond)
				total, _ := busy.during(5 * time.Second) // ten periods, since a group carries bytes from one to the next
				testkit.Near(t, "the rate of the copies", total/5, throttle.MB, 0.03)
			})
		}
	}
}

func TestANewClientOfABusyServerEndsItsHandshakeSoon(t *testing.T) {
	testkit.Simulation(t)
	for _, after := range []time.Duration{100 * time.Millisecond, 3 * time.Second, 20 * time.Second} {
		testkit.Virtual(t, fmt.Sprint(after), func(t *testing.T) {
			group := fair.New(newBucket(100 * throttle.KB))
			client := func() throttle.Limiter { return throttle.Chain(newBucket(50*throttle.KB), share(group)) }
			busyConnections(t, 300, false, client)
			time.Sleep(after)
			for range 5 {
				near, far := net.Pipe()
				took := testkit.Timed(func() {
					_, _, err := tlstest.Pair(near, throttle.NewConn(far, nil, client()))
					testkit.OK(err)
				})
				testkit.Within(t, "the handshake", took, 0, time.Second)
			}
		})
	}
}

// With late timers a crowd is served in batches, and streams then take the time from the limiter.
func TestAStreamRegainsItsCreditInACrowdThatIsServedInBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testkit.StretchTimers(t, func(d time.Duration) time.Duration { return d + 50*time.Microsecond })
		lim := newBucket(4 * throttle.MB)
		busyConnections(t, 100, false, same(lim))
		w := throttle.NewWriter(io.Discard, lim)
		testkit.Must(w.Write(scratch[:2*callsize.Credit]))
		for range 10 {
			time.Sleep(20 * time.Millisecond)
			testkit.Within(t, "the wait", testkit.Timed(func() { testkit.Must(w.Write(scratch[:64])) }), 0, 2*time.Millisecond)
		}
		testkit.Within(t, "the wait for more than it has earned", testkit.Timed(func() { testkit.Must(w.Write(scratch[:8000])) }),
			30*time.Millisecond, time.Second)
	})
}

func TestOnlyTheCreditGoesAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(300 * throttle.KB)
		busyConnections(t, 100, false, same(lim))
		synctest.Wait()
		conn := func() net.Conn { return throttle.NewConn(tcpStore{store: &store{cost: roundTrip(0)}}, nil, lim) }
		write := func(c net.Conn, n int) time.Duration {
			return testkit.Timed(func() { testkit.Must(c.Write(scratch[:n])) })
		}
		c := conn()
		testkit.Within(t, "the first bytes", write(c, 8000), 0, 100*time.Millisecond)
		testkit.Within(t, "the next", write(c, 1000), 400*time.Millisecond, time.Second)
		time.Sleep(time.Second) // a busy stream gets 3,000 B in that time
		testkit.Within(t, "after a rest", write(c, 1400), 0, 20*time.Millisecond)
		testkit.Within(t, "more than the rest has earned", write(c, 1400), 400*time.Millisecond, time.Second)
		testkit.Within(t, "all the credit at once", write(conn(), callsize.Credit), 0, 100*time.Millisecond)
		testkit.Within(t, "a large first write", write(conn(), 9000), 3*time.Second, 4*time.Second)
	})
}

func TestOpeningManyStreamsBuysAShareOnlyItsCredit(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		const r = 100 * throttle.KB
		group, sink := fair.New(newBucket(r)), new(testkit.Meter)
		busyConnections(t, 9, false, func() throttle.Limiter { return share(group) })
		greedy := share(group)
		for range 20 {
			go func() {
				for err := error(nil); err == nil; {
					_, err = throttle.NewWriter(sink, greedy, throttle.WithContext(t.Context())).Write(scratch[:500])
				}
			}()
		}
		time.Sleep(20 * time.Second)
		testkit.Near(t, "bytes", sink.Total(), 20*r/10+callsize.Credit, 0.02)
	})
}

func TestAFloodOfNewSharesDoesNotStarveTheOld(t *testing.T) {
	testkit.Simulation(t)
	const r, busy = 300 * throttle.KB, 50
	for _, flood := range []int{20, 200} {
		testkit.Virtual(t, fmt.Sprint(flood), func(t *testing.T) {
			group := fair.New(newBucket(r))
			old := busyConnections(t, busy, false, func() throttle.Limiter { return share(group) })
			for range flood {
				go func() {
					for err := error(nil); err == nil; {
						_, err = throttle.NewWriter(io.Discard, share(group), throttle.WithContext(t.Context())).Write(scratch[:1448])
					}
				}()
			}
			time.Sleep(time.Second)
			total, _ := old.during(20 * time.Second)
			// Half of the rate goes ahead, and in the other half a new share is served before an old one.
			testkit.Within(t, "the rate of the old shares", float64(total)/20, r*busy/(busy+float64(flood))/4, r)
		})
	}
}

func TestWritesThatGiveUpLeaveRoomForOthersToGoAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := fair.New(newBucket(100 * throttle.KB))
		busyConnections(t, 200, false, func() throttle.Limiter { return share(group) })
		time.Sleep(time.Second)
		for range 300 {
			_, _ = throttle.NewWriter(io.Discard, share(group), throttle.WithContext(testkit.For(t, 100*time.Microsecond))).Write(scratch[:1000])
		}
		w := throttle.NewWriter(io.Discard, share(group))
		testkit.Within(t, "the wait", testkit.Timed(func() { testkit.Must(w.Write(scratch[:3000])) }), 0, 100*time.Millisecond)
	})
}

func TestSmallStreamsDoNotStarveABusyOneOfTheSameShare(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		const r = 100 * throttle.KB
		group := fair.New(newBucket(r))
		busyConnections(t, 1, false, same(share(group)))
		shared := share(group)
		busy := busyConnections(t, 1, false, same(shared))
		for range 50 {
			go func() {
				w := throttle.NewWriter(io.Discard, shared, throttle.WithContext(t.Context()))
				for clock.Sleep(t.Context(), 100*time.Millisecond) == nil {
					_, _ = w.Write(scratch[:100])
				}
			}()
		}
		total, _ := busy.during(10 * time.Second)
		testkit.Within(t, "the rate of the busy stream", total/10, r/2/10, r/2)
	})
}

func TestSmallStreamsBorrowAtMostHalfOfAPeriodAndRepayIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const r = 100 * throttle.KB
		lim, sink := period.MustNew(r), new(testkit.Meter)
		busy := busyConnections(t, 2, false, same(lim))
		for range 4 {
			go func() {
				for clock.Sleep(t.Context(), 5*time.Millisecond) == nil {
					_, _ = throttle.NewWriter(sink, lim, throttle.WithContext(t.Context())).Write(scratch[:500])
				}
			}()
		}
		time.Sleep(1250 * time.Millisecond)
		before := sink.Total()
		total, _ := busy.during(5 * time.Second)
		// Each small stream also has its turn in order when a budget comes, and one call may cross the half.
		testkit.Within(t, "the rate of the busy streams", total/5, r/2-2*(4+1)*500, r/2)
		testkit.Near(t, "the rate of all", (float64(total)+float64(sink.Total()-before))/5, r, 0.01)

		testkit.OK(lim.SetRate(2000))
		total, _ = busy.during(5 * time.Second)
		testkit.Within(t, "the rate of the busy streams after a cut", total/5, 500, 2000)
	})
}

func TestDirectCallersKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newBucket(throttle.MB)
		busyConnections(t, 4, false, same(lim))
		synctest.Wait()
		testkit.Within(t, "the wait", testkit.Timed(func() { testkit.Must(lim.Take(t.Context(), 64)) }), 30*time.Millisecond, 45*time.Millisecond)
	})
}
