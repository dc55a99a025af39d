package fair_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

// In 50 ms its rival gets what both would have got in 100 ms, which is more than it may catch up on at once.
func TestAWriterThatStallsForLongerCatchesUpGradually(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		stalling := writeInSpells(t, share(g, 1), 350*time.Millisecond, 50*time.Millisecond)
		start(t, share(g, 1), throttle.MiB, 0)
		testkit.Near(t, "rate", ratesOver(8*time.Second, stalling)[0], 500_000, 0.02)
	})
}

// The heavy one catches up on 30 ms at once, which credit makes a third longer. The light one's turns take 5 ms.
func TestAHeavyWriterThatCatchesUpHoldsUpALightOneOnlyBriefly(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g, light := fair.New(newBucket(throttle.MB)), new(gapMeter)
		writeInSpells(t, share(g, 9), 350*time.Millisecond, 50*time.Millisecond)
		keepWriting(t.Context(), t, light, share(g, 1), 500)
		time.Sleep(time.Second)
		light.restart()
		time.Sleep(4 * time.Second)
		testkit.Within(t, "longest wait for a turn", light.restart(), 0, 60*time.Millisecond)
	})
}

// With a small burst a round lasts for a millisecond, so each stall lasts for many.
func TestAWriterThatStallsCatchesUpWhenRoundsAreShort(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB, bucket.WithBurst(1000)))
		stalling := writeInSpells(t, share(g, 1), 180*time.Millisecond, 20*time.Millisecond)
		start(t, share(g, 1), throttle.MiB, 0)
		testkit.Near(t, "rate", ratesOver(4*time.Second, stalling)[0], 500_000, 0.02)
	})
}

func TestCreditShrinksWithTheRate(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		parent := newBucket(10 * throttle.MB)
		g := fair.New(parent)
		bulk := start(t, share(g, 1), throttle.MiB, 0)
		s := share(g, 1)
		w := throttle.NewWriter(new(stream), s)
		for range 100 { // it sends less than its part, and so earns credit
			testkit.Must(w.Write(zeros[:4000]))
			time.Sleep(5 * time.Millisecond)
		}
		start(t, s, throttle.MiB, 0)
		time.Sleep(100 * time.Millisecond)
		testkit.OK(parent.SetRate(200 * throttle.KB))
		time.Sleep(3 * time.Second)
		testkit.Near(t, "rate of the other share", ratesOver(2*time.Second, bulk)[0], 100_000, 0.03)
	})
}

func TestAShareThatIsBehindFindsBytesAfterTheRoundHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := fair.New(newBucket(throttle.MB))
		start(t, share(g, 1), throttle.MiB, 0)
		s := share(g, 5)
		start(t, s, 1000, 13*time.Millisecond)
		time.Sleep(4 * time.Second)
		testkit.Within(t, "part of the writes that waited", float64(s.Stats().Waits*1000)/float64(s.Stats().Bytes), 0, 0.25)
	})
}

// After its pause the heavy share of the inner group has credit, and a whole budget is reserved at one moment.
func TestAShareWithCreditLeavesTheReservationsOfOthersAlone(t *testing.T) {
	root := &treeNode{kind: periodNode, rate: throttle.MB, interval: 500 * time.Millisecond, children: []*treeNode{
		{kind: groupNode, children: []*treeNode{
			{kind: groupNode, weight: 2, children: []*treeNode{
				{kind: bulkNode, weight: 1, streams: 1, size: 1500},
				{kind: bulkNode, weight: 1, streams: 6, size: 1500},
				{kind: bulkNode, weight: 4, streams: 2, size: 32 * throttle.KiB, pauses: true},
			}},
			{kind: bulkNode, weight: 5, streams: 1, size: 32 * throttle.KiB, pauses: true},
		}},
	}}
	testkit.Simulation(t)
	for _, fault := range treeFaults(t, root) {
		t.Error(fault)
	}
}
