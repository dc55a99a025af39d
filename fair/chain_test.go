package fair_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

const clientRate = 100 * throttle.KB

// A crowdedClient has 1,000 connections. Its rivals leave it a fifth of clientRate, so they wait at the last link.
type crowdedClient struct {
	stream
	excessMeter
	own         *bucket.Limiter
	rivalsLeave func()
}

func (c *crowdedClient) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.excessMeter.Write(p)
}

// forEachCrowdedClient runs f on each way to chain a client's own bucket to its share of a total.
func forEachCrowdedClient(t *testing.T, f func(*testing.T, *crowdedClient)) {
	for name, earlierLink := range map[string]func(throttle.Limiter) throttle.Limiter{
		"a bucket":         func(own throttle.Limiter) throttle.Limiter { return own },
		"a key":            asKey,
		"a share":          func(own throttle.Limiter) throttle.Limiter { return share(fair.New(own), 1) },
		"a user's wrapper": func(own throttle.Limiter) throttle.Limiter { return userWrapper{own} },
	} {
		forEachChaining(t, name, func(t *testing.T, chains chaining) {
			group := fair.New(newBucket(throttle.MB))
			rivals, leave := context.WithCancel(t.Context())
			t.Cleanup(leave)
			for range 2 {
				keepWriting(rivals, t, io.Discard, share(group, 25), throttle.MiB)
			}
			c := &crowdedClient{own: newBucket(clientRate), rivalsLeave: leave}
			chain := chains(earlierLink(c.own), share(group, 1))
			for range 1000 {
				keepWriting(t.Context(), t, c, chain(), throttle.MiB)
			}
			time.Sleep(7 * time.Second) // long enough for the bucket to grant 512 B to every connection
			synctest.Wait()
			f(t, c)
		})
	}
}

// A chaining returns a function that gives each new connection its chain of links.
type chaining func(links ...throttle.Limiter) func() throttle.Limiter

func oneChain(links ...throttle.Limiter) func() throttle.Limiter {
	chain := throttle.Chain(links...)
	return func() throttle.Limiter { return chain }
}

func chainForEach(links ...throttle.Limiter) func() throttle.Limiter {
	return func() throttle.Limiter { return throttle.Chain(links...) }
}

func forEachChaining(t *testing.T, name string, f func(*testing.T, chaining)) {
	testkit.Virtual(t, name+" in one chain", func(t *testing.T) { f(t, oneChain) })
	testkit.Virtual(t, name+" in a chain for each connection", func(t *testing.T) { f(t, chainForEach) })
}

func TestAnEarlierLinkKeepsItsBoundWhenRivalsLeave(t *testing.T) {
	testkit.Simulation(t)
	forEachCrowdedClient(t, func(t *testing.T, c *crowdedClient) {
		c.restart(clientRate)
		c.rivalsLeave()
		rate := ratesOver(2*time.Second, &c.stream)[0]
		testkit.Within(t, "client's bytes beyond its rate", c.excess(), 0, allowedExcess(clientRate))
		testkit.Near(t, "client's rate", rate, float64(clientRate), 0.06) // the allowed excess, over 2 s
	})
}

func TestNothingPassesAnEarlierLinkThatIsPaused(t *testing.T) {
	testkit.Simulation(t)
	forEachCrowdedClient(t, func(t *testing.T, c *crowdedClient) {
		before := c.bytes.Load()
		c.own.Pause()
		time.Sleep(2 * time.Second)
		c.rivalsLeave()
		time.Sleep(time.Minute)
		testkit.Near(t, "client's bytes during the pause", c.bytes.Load()-before, 0, 0)

		c.restart(clientRate)
		c.own.Resume()
		rate := ratesOver(2*time.Second, &c.stream)[0]
		testkit.Within(t, "client's bytes beyond its rate after the pause", c.excess(), 0, allowedExcess(clientRate))
		testkit.Near(t, "client's rate after the pause", rate, float64(clientRate), 0.06)
	})
}

func TestACutOfAnEarlierLinkReachesTheSink(t *testing.T) {
	testkit.Simulation(t)
	const cut = 2 * throttle.KB
	forEachCrowdedClient(t, func(t *testing.T, c *crowdedClient) {
		c.restart(cut)
		testkit.OK(c.own.SetRate(cut))
		time.Sleep(10 * time.Second) // until the requests of the old size have left the share's queue
		// What the chain held at the cut was granted at the old rate.
		allowed := bytesIn(50*time.Millisecond, cut) + heldByChain(clientRate)
		testkit.Within(t, "client's bytes beyond its new rate", c.excess(), 0, allowed)
		testkit.Near(t, "client's rate", ratesOver(5*time.Second, &c.stream)[0], float64(cut), 0.03)
	})
}

func TestNothingPassesAChainOfThreeWithOneLinkPaused(t *testing.T) {
	testkit.Simulation(t)
	for slowest := range 3 {
		for paused := range 3 {
			name := fmt.Sprintf("link %d paused and link %d slowest", paused, slowest)
			forEachChaining(t, name, func(t *testing.T, chains chaining) {
				links := []*bucket.Limiter{newBucket(3 * clientRate), newBucket(3 * clientRate), newBucket(3 * clientRate)}
				testkit.OK(links[slowest].SetRate(clientRate))
				chain, got, meter := chains(links[0], links[1], links[2]), new(stream), new(excessMeter)
				meter.restart(clientRate)
				for range 100 {
					keepWriting(t.Context(), t, io.MultiWriter(got, meter), chain(), throttle.MiB)
				}
				time.Sleep(time.Second)
				synctest.Wait()
				before := got.bytes.Load()
				links[paused].Pause()
				time.Sleep(time.Minute)
				testkit.Near(t, "bytes during the pause", got.bytes.Load()-before, 0, 0)

				links[paused].Resume()
				testkit.Near(t, "rate after the pause", ratesOver(2*time.Second, got)[0], float64(clientRate), 0.06)
				testkit.Within(t, "bytes beyond the slowest rate", meter.excess(), 0, allowedExcess(clientRate))
			})
		}
	}
}

func TestAStalledLaterLinkLeavesTheEarlierLinkToOthers(t *testing.T) {
	testkit.Simulation(t)
	for stallName, stall := range map[string]func(*bucket.Limiter){
		"paused": (*bucket.Limiter).Pause,
		"slow":   func(later *bucket.Limiter) { testkit.OK(later.SetRate(100)) },
	} {
		for otherName, other := range map[string]func(earlier throttle.Limiter) throttle.Limiter{
			"a direct user": func(earlier throttle.Limiter) throttle.Limiter { return earlier },
			"another chain": func(earlier throttle.Limiter) throttle.Limiter {
				return throttle.Chain(earlier, newBucket(throttle.MB))
			},
		} {
			forEachChaining(t, stallName+" beside "+otherName, func(t *testing.T, chains chaining) {
				earlier, later := newBucket(clientRate), newBucket(throttle.MB)
				chain := chains(earlier, later)
				for range 100 {
					start(t, chain(), throttle.MiB, 0)
				}
				s := start(t, other(earlier), throttle.MiB, 0)
				time.Sleep(time.Second)
				stall(later)
				time.Sleep(time.Second) // each stalled connection may use its place in the earlier link's queue once
				testkit.Near(t, "rate of "+otherName, ratesOver(5*time.Second, s)[0], float64(clientRate), 0.03)
			})
		}
	}
}

func TestChainsInOppositeOrdersBothMakeProgress(t *testing.T) {
	for _, rateOfB := range []throttle.Rate{clientRate, 10 * clientRate} {
		for _, connections := range []int{1, 100} {
			name := fmt.Sprintf("b at %v with %d connections", rateOfB, connections)
			forEachChaining(t, name, func(t *testing.T, chains chaining) {
				a, b := newBucket(clientRate), newBucket(rateOfB)
				ab, ba, forward, backward := chains(a, b), chains(b, a), new(stream), new(stream)
				for range connections {
					keepWriting(t.Context(), t, forward, ab(), throttle.MiB)
					keepWriting(t.Context(), t, backward, ba(), throttle.MiB)
				}
				time.Sleep(2 * time.Second)
				for range 3 {
					// A bucket is not fair in bytes, so the split is open.
					rates := ratesOver(2*time.Second, forward, backward)
					testkit.Within(t, "rate of Chain(a, b)", rates[0], 0.02*float64(clientRate), float64(clientRate))
					testkit.Within(t, "rate of Chain(b, a)", rates[1], 0.02*float64(clientRate), float64(clientRate))
					testkit.Near(t, "rate of both", rates[0]+rates[1], float64(clientRate), 0.06)
				}
			})
		}
	}
}

// A period total grants its whole budget at one moment, and a bulk stream takes what the others cannot take then.
// A client can thus move only what its own bucket has saved up, once in each period.
func TestAClientOverAPeriodTotalNeedsABurstOfOnePeriod(t *testing.T) {
	testkit.Simulation(t)
	const length = 500 * time.Millisecond
	for name, c := range map[string]struct {
		burstTime   time.Duration
		least, most float64 // fractions of the client's rate
	}{
		"the default burst gets less":          {50 * time.Millisecond, 0.1, 0.7},
		"a burst of one period gets its rate":  {length, 0.97, 1.03},
		"a burst of two periods gets its rate": {2 * length, 0.97, 1.03},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			g := fair.New(testkit.Must(period.New(throttle.MB, period.WithPeriod(length))))
			bulk := start(t, share(g, 1), throttle.MiB, 0)
			own := newBucket(clientRate, bucket.WithBurstTime(c.burstTime))
			client := start(t, throttle.Chain(own, share(g, 1)), throttle.MiB, 0)
			time.Sleep(4*length + length/2)
			rates := ratesOver(20*length, client, bulk)
			testkit.Within(t, "client's fraction of its rate", rates[0]/float64(clientRate), c.least, c.most)
			testkit.Near(t, "rate of both", rates[0]+rates[1], 1e6, 0.01)
		})
	}
}

// refundless is a user's limiter that drops refunds, as x/time does while others wait.
type refundless struct{ throttle.Limiter }

func (refundless) Refund(int) {}

func TestAnEarlierLinkThatDropsRefundsStillGivesTheRate(t *testing.T) {
	testkit.Simulation(t)
	for _, later := range []throttle.Rate{clientRate / 5, clientRate * 9 / 10, clientRate * 2} {
		forEachChaining(t, fmt.Sprint("a later link of ", later), func(t *testing.T, chains chaining) {
			chain, got := chains(refundless{newBucket(clientRate)}, newBucket(later)), new(stream)
			for range 100 {
				keepWriting(t.Context(), t, got, chain(), throttle.MiB)
			}
			time.Sleep(10 * time.Second)
			testkit.Near(t, "rate", ratesOver(10*time.Second, got)[0], float64(min(later, clientRate)), 0.03)
		})
	}
}

func TestAGrantFromBeforeACutIsNotUsedAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, total := newBucket(10*throttle.MB), newBucket(10*throttle.MB)
		total.Pause()
		s := start(t, throttle.Chain(own, total), throttle.MiB, 0)
		time.Sleep(time.Second)
		testkit.OK(own.SetRate(1000))
		total.Resume()
		testkit.Within(t, "rate after the cut", ratesOver(time.Second, s)[0], 900, 1100)
	})
}

func TestAUsersLimiterIsPaidOnceForAGrantThatWaitedLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, total := newBucket(clientRate), newBucket(clientRate)
		total.Pause()
		time.AfterFunc(time.Second, total.Resume)
		testkit.OK(throttle.WaitN(t.Context(), throttle.Chain(userWrapper{own}, total), 500))
		testkit.Near(t, "bytes paid to the earlier link", own.Stats().Bytes, 500, 0)
		testkit.Near(t, "bytes paid to the later link", total.Stats().Bytes, 500, 0)
	})
}
