package fair_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
)

// The groups serve the shares with limits of their own at once, so they report 800 kB/s to a group that gets 257.
func TestTurnsAreSizedByWhatAGroupGetsAndNotByWhatItIsTold(t *testing.T) {
	limited := func(weight int, child *treeNode) *treeNode {
		return &treeNode{kind: bucketNode, weight: weight, rate: 300 * throttle.KB, children: []*treeNode{child}}
	}
	group := func(weight int, children ...*treeNode) *treeNode {
		return &treeNode{kind: groupNode, weight: weight, children: children}
	}
	under := func(kind nodeKind, weight int, child *treeNode) *treeNode {
		return &treeNode{kind: kind, weight: weight, children: []*treeNode{child}}
	}
	streams := func(kind nodeKind, weight, count, size int, interval time.Duration) *treeNode {
		return &treeNode{kind: kind, weight: weight, streams: count, size: size, interval: interval}
	}
	const ms, µs = time.Millisecond, time.Microsecond
	root := &treeNode{kind: bucketNode, rate: throttle.MB, children: []*treeNode{group(0,
		limited(1, streams(restingNode, 0, 1, 1500, 15*µs)),
		limited(3, group(0, streams(bulkNode, 1, 6, throttle.MiB, 0))),
		group(4,
			group(2, streams(bulkNode, 3, 2, 32*throttle.KiB, 0), streams(restingNode, 2, 6, 32*throttle.KiB, 69*µs)),
			under(keyNode, 2, under(wrapperNode, 0, streams(chattyNode, 0, 1, 10, 38*ms))),
			limited(3, under(wrapperNode, 0, group(0,
				streams(timingOutNode, 5, 6, throttle.MiB, 237*ms),
				streams(timingOutNode, 2, 1, 32*throttle.KiB, 419*ms),
				under(keyNode, 1, streams(restingNode, 0, 6, throttle.MiB, 69*µs)),
			))),
		),
		group(3, group(2, streams(chattyNode, 5, 1, 100, 32*ms))),
	)}}
	testkit.Simulation(t)
	for _, fault := range treeFaults(t, root) {
		t.Error(fault)
	}
}

// If its turn grew while it waited, a flow that is alone in its group would need a second turn of the parent for the
// last few bytes.
func TestALoneFlowOfAnInnerGroupNeedsOneTurnOfTheOuter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, lone := fair.New(newBucket(throttle.MB)), new(gapMeter)
		keepWriting(t.Context(), t, lone, share(fair.New(share(outer, 1)), 1), 32*throttle.KiB)
		start(t, share(outer, 1), throttle.MiB, 0)
		start(t, share(outer, 3), 32*throttle.KiB, 0)
		time.Sleep(time.Second)
		lone.restart()
		time.Sleep(4 * time.Second)
		testkit.Within(t, "longest wait for a turn", lone.restart(), 0, 70*time.Millisecond)
	})
}
