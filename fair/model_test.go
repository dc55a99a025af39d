package fair_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/throttle/throttle"
)

// This file is a reference model of hierarchical weighted max-min fairness. Demands are added up from the streams to
// the root, and cut at each limit. The root's rate is then divided on the way down: in a group, no child gets more
// than it demands, and the children that demand more get rates in the ratio of their weights.

type nodeKind string

const (
	bucketNode  nodeKind = "bucket" // the total at the root, and elsewhere a link chained before what is above it
	periodNode  nodeKind = "period" // the same
	groupNode   nodeKind = "group"
	keyNode     nodeKind = "key"
	wrapperNode nodeKind = "wrapper"

	bulkNode      nodeKind = "bulk"       // always writes
	restingNode   nodeKind = "resting"    // rests for the interval after each write
	chattyNode    nodeKind = "chatty"     // has one write due in each interval, and catches up when it is late
	timingOutNode nodeKind = "timing-out" // gives up after the interval, and tries again at once
)

// A treeNode is a limiter, or a set of equal streams. Only a group has more than one child.
type treeNode struct {
	kind     nodeKind
	weight   int           // in the group directly above
	rate     throttle.Rate // of a bucket or period
	interval time.Duration // of a period or stream
	each     bool          // every user of this link has a chain of its own
	pauses   bool          // the link is paused, or the streams are idle, while the tree is in its pause
	streams  int
	size     int // of a write
	children []*treeNode
}

func (n *treeNode) isLimit() bool { return n.kind == bucketNode || n.kind == periodNode }

// A phase is the state of a tree while it is measured.
type phase struct {
	inPause bool
	// fromBurst is the bytes a second that each limit granted out of its saved burst. A limit just below its fair rate
	// can spend that only at the difference between the two, which may take any length of time.
	fromBurst map[*treeNode]float64
}

// demand returns the bytes a second that n would move if nothing above it set a limit.
func (n *treeNode) demand(p phase) float64 {
	switch {
	case n.pauses && p.inPause:
		return 0
	case n.kind == bulkNode || n.kind == timingOutNode:
		return math.Inf(1)
	case n.streams > 0:
		return float64(n.streams*n.size) / n.interval.Seconds()
	}
	var sum float64
	for _, child := range n.children {
		sum += child.demand(p)
	}
	if n.isLimit() {
		return min(sum, float64(n.rate)+p.fromBurst[n])
	}
	return sum
}

// fairRates returns the bytes a second that each node of the tree should get.
func fairRates(root *treeNode, p phase) map[*treeNode]float64 {
	rates := map[*treeNode]float64{}
	var divide func(n *treeNode, rate float64)
	divide = func(n *treeNode, rate float64) {
		rates[n] = rate
		perWeight := ratePerWeight(n.children, rate, p)
		for _, child := range n.children {
			divide(child, min(child.demand(p), perWeight*child.modelWeight()))
		}
	}
	divide(root, root.demand(p))
	return rates
}

func (n *treeNode) modelWeight() float64 { return float64(max(1, n.weight)) }

// ratePerWeight returns what one unit of weight gets among the children whose demand cannot be met.
func ratePerWeight(children []*treeNode, rate float64, p phase) float64 {
	var weights float64
	for _, child := range children {
		weights += child.modelWeight()
	}
	for i, child := range children {
		if demand := child.demand(p); demand < rate*child.modelWeight()/weights {
			others := slices.Concat(children[:i], children[i+1:])
			return ratePerWeight(others, rate-demand, p)
		}
	}
	if len(children) == 0 {
		return math.Inf(1)
	}
	return rate / weights
}

// label describes n without its children.
func (n *treeNode) label() string {
	words := []string{string(n.kind)}
	add := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	add(n.weight > 0, fmt.Sprint("weight=", n.weight))
	add(n.rate > 0, fmt.Sprint("rate=", int64(n.rate)))
	add(n.streams > 0, fmt.Sprint("streams=", n.streams, " size=", n.size))
	add(n.interval > 0, fmt.Sprint("interval=", n.interval))
	add(n.each, "chain-for-each")
	add(n.pauses, "pauses")
	return strings.Join(words, " ")
}

// GoString returns the tree with one node on each line, which is how rapid prints it.
func (n *treeNode) GoString() string {
	text := "\n" + n.label()
	for _, child := range n.children {
		text += strings.ReplaceAll(child.GoString(), "\n", "\n  ")
	}
	return text
}

func TestTheModelGivesMaxMinFairRates(t *testing.T) {
	bulk := func(weight int) *treeNode { return &treeNode{kind: bulkNode, weight: weight, streams: 1} }
	light := func(rate int) *treeNode {
		return &treeNode{kind: chattyNode, weight: 1, streams: 1, size: rate, interval: time.Second}
	}
	group := func(children ...*treeNode) *treeNode {
		return &treeNode{kind: groupNode, weight: 1, children: children}
	}
	limit := func(rate throttle.Rate, child *treeNode) *treeNode {
		return &treeNode{kind: bucketNode, weight: 1, rate: rate, children: []*treeNode{child}}
	}
	for name, c := range map[string]struct {
		tree *treeNode
		want []float64 // of the streams, from left to right, under a total of 120
	}{
		"weights divide the total":              {group(bulk(1), bulk(3)), []float64{30, 90}},
		"light streams leave the total unused":  {group(light(10), light(20)), []float64{10, 20}},
		"what one leaves can satisfy another":   {group(light(45), bulk(1), light(10)), []float64{45, 65, 10}},
		"a limit leaves the rest to the others": {group(limit(20, group(bulk(1), bulk(3))), bulk(1)), []float64{5, 15, 100}},
		"what is left stays in its group":       {group(group(light(10), bulk(1)), bulk(1)), []float64{10, 50, 60}},
		"a paused stream gets nothing":          {group(&treeNode{kind: bulkNode, streams: 1, pauses: true}, bulk(1)), []float64{0, 120}},
	} {
		t.Run(name, func(t *testing.T) {
			rates := fairRates(limit(120, c.tree), phase{inPause: true})
			var got []float64
			var visit func(*treeNode)
			visit = func(n *treeNode) {
				if n.streams > 0 {
					got = append(got, rates[n])
				}
				for _, child := range n.children {
					visit(child)
				}
			}
			visit(c.tree)
			if diff := cmp.Diff(c.want, got, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheModelLetsALimitSpendItsBurstUpToItsFairRate(t *testing.T) {
	limit := &treeNode{kind: bucketNode, rate: 50, children: []*treeNode{{kind: bulkNode, streams: 1}}}
	rival := &treeNode{kind: bulkNode, streams: 1}
	root := &treeNode{kind: bucketNode, rate: 120, children: []*treeNode{{kind: groupNode, children: []*treeNode{limit, rival}}}}
	for fromBurst, want := range map[float64]float64{0: 70, 4: 66, 30: 60} {
		if got := fairRates(root, phase{fromBurst: map[*treeNode]float64{limit: fromBurst}})[rival]; got != want {
			t.Errorf("with %v from the burst, the rival gets %v, want %v", fromBurst, got, want)
		}
	}
}
