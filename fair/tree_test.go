package fair_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/limitertest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

const (
	// A tree runs in phases. Each is measured for treeWindow, after treeSettling in which the groups adapt.
	// Both are multiples of every period.
	treeSettling = 500 * time.Millisecond
	treeWindow   = 2 * time.Second

	longestTurn = 100 * time.Millisecond
	guessedTurn = 45 * time.Millisecond // what a wrapper adds, since those below it know only the size of its turns
	chunkFloor  = 512
)

// A treePlace says what may be drawn at one place in a tree.
type treePlace struct {
	rate        throttle.Rate // the lowest limit above
	groups      int           // above
	links       int           // limits, keys and wrappers since the last group
	underPeriod bool
}

func drawTree(t *rapid.T) *treeNode {
	root := &treeNode{kind: bucketNode, rate: rapid.SampledFrom([]throttle.Rate{throttle.MB, 300 * throttle.KB}).Draw(t, "total")}
	if oneIn(t, 6, "period total") {
		root.kind = periodNode
		root.interval = rapid.SampledFrom([]time.Duration{100 * time.Millisecond, 500 * time.Millisecond}).Draw(t, "period")
	}
	root.children = []*treeNode{drawNode(t, treePlace{rate: root.rate, underPeriod: root.kind == periodNode})}
	return root
}

// oneIn is true about one time in n, and shrinks to false.
func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// drawNode draws a subtree. A period grants its budget at one moment, to those who can take it then, which the model
// does not describe. So there are no further limits under a period, and only streams that always write.
func drawNode(t *rapid.T, at treePlace) *treeNode {
	// The kinds are repeated to make groups likely near the root, and streams likely far from it.
	kinds := slices.Repeat([]nodeKind{bulkNode}, 1+2*at.groups)
	kinds = append(kinds, slices.Repeat([]nodeKind{groupNode}, []int{12, 3, 2, 0}[at.groups])...)
	if at.links < 2 {
		kinds = append(kinds, keyNode, wrapperNode)
		if !at.underPeriod {
			kinds = append(kinds, bucketNode, bucketNode, periodNode)
		}
	}
	n := &treeNode{kind: rapid.Permutation(kinds).Draw(t, "kinds")[0]} // SampledFrom favours the first values
	switch n.kind {
	case bulkNode:
		return drawStreams(t, at)
	case groupNode:
		at.groups++
		at.links = 0
		for range rapid.IntRange(1, 4).Draw(t, "shares") {
			child := drawNode(t, at)
			child.weight = rapid.IntRange(1, 5).Draw(t, "weight")
			n.children = append(n.children, child)
		}
		return n
	case bucketNode, periodNode:
		n.rate = at.rate * rapid.SampledFrom([]throttle.Rate{30, 10, 60, 150}).Draw(t, "percent") / 100
		n.each, n.pauses = oneIn(t, 2, "chain for each"), oneIn(t, 5, "link pauses")
		at.rate = min(at.rate, n.rate)
	}
	if n.kind == periodNode {
		n.interval = 50 * time.Millisecond // no longer than the burst of the buckets beside it
		at.underPeriod = true
	}
	at.links++
	n.children = []*treeNode{drawNode(t, at)}
	return n
}

// drawStreams draws streams that are all alike, because those of one limiter are served in order and not by bytes.
func drawStreams(t *rapid.T, at treePlace) *treeNode {
	n := &treeNode{kind: bulkNode}
	if !at.underPeriod {
		n.kind = rapid.SampledFrom([]nodeKind{bulkNode, restingNode, chattyNode, timingOutNode}).Draw(t, "behaviour")
	}
	n.streams = rapid.SampledFrom([]int{1, 1, 2, 6}).Draw(t, "streams")
	n.size = rapid.SampledFrom([]int{throttle.MiB, 32 * throttle.KiB, 1500}).Draw(t, "size")
	n.pauses = oneIn(t, 6, "streams pause")
	switch n.kind {
	case restingNode:
		n.interval = time.Duration(rapid.IntRange(10, 150).Draw(t, "rest")) * time.Microsecond
	case chattyNode:
		n.size = rapid.SampledFrom([]int{10, 100, 500}).Draw(t, "message")
		n.interval = time.Duration(rapid.IntRange(20, 60).Draw(t, "interval")) * time.Millisecond
	case timingOutNode:
		n.interval = time.Duration(rapid.IntRange(200, 500).Draw(t, "timeout")) * time.Millisecond
	}
	return n
}

// A treeStream is one stream, with what it has moved.
type treeStream struct {
	stream
	gaps     gapMeter
	name     string
	node     *treeNode
	lim      throttle.Limiter
	sink     io.Writer     // the stream itself, and the meters of the links above it
	periods  time.Duration // the sum of those above it
	wrappers int           // above it
	stop     func()        // nil while it is idle

	dropBacklog atomic.Bool // the late writes of a chatty stream must not count in the next window
}

// A treeLink is one running bucket or period.
type treeLink struct {
	excessMeter
	passed  stream
	name    string
	node    *treeNode
	control limitertest.Control
}

// A treeRun is a tree of real limiters and streams.
type treeRun struct {
	root    *treeNode
	streams []*treeStream
	links   []*treeLink
	faults  []string
}

// build makes the subtree n. Each user of what is above n calls above for its limiter, which is nil at the root.
func (r *treeRun) build(n *treeNode, path string, above func() throttle.Limiter, links []*treeLink) {
	name := fmt.Sprintf("%s (%s)", path, n.label())
	var below func() throttle.Limiter
	switch n.kind {
	case bucketNode, periodNode:
		own, link := newTreeLink(n, name)
		r.links = append(r.links, link)
		links = append(slices.Clip(links), link)
		below = func() throttle.Limiter { return throttle.Chain(own, above()) }
		if !n.each {
			below = sync.OnceValue(below)
		}
	case keyNode:
		keys := fair.NewKeyed(func(int) (throttle.Limiter, error) { return above(), nil })
		below = func() throttle.Limiter { return keys.Get(0) }
	case wrapperNode:
		below = func() throttle.Limiter { return userWrapper{above()} }
		defer func(first int) {
			for _, s := range r.streams[first:] {
				s.wrappers++
			}
		}(len(r.streams))
	case groupNode:
		g := fair.New(above())
		for i, child := range n.children {
			s := share(g, child.weight)
			s.DropCredit() // the model has no such gift, and at the lowest rates it would outlast the test
			r.build(child, fmt.Sprint(path, "/", i), func() throttle.Limiter { return s }, links)
		}
		return
	default:
		for i := range n.streams {
			r.addStream(&treeStream{name: fmt.Sprintf("stream %d of %s", i, name), node: n}, above(), links)
		}
		return
	}
	r.build(n.children[0], path, below, links)
}

func newTreeLink(n *treeNode, name string) (throttle.Limiter, *treeLink) {
	link := &treeLink{name: name, node: n}
	link.restart(n.rate)
	if n.kind == periodNode {
		own := testkit.Must(period.New(n.rate, period.WithPeriod(n.interval)))
		link.control = own
		return own, link
	}
	own := newBucket(n.rate)
	link.control = own
	return own, link
}

func (r *treeRun) addStream(s *treeStream, lim throttle.Limiter, links []*treeLink) {
	sinks := []io.Writer{&s.stream, &s.gaps}
	for _, link := range links {
		sinks = append(sinks, link, &link.passed)
		s.periods += link.node.interval
	}
	r.streams = append(r.streams, s)
	s.lim, s.sink = lim, io.MultiWriter(sinks...)
}

// setRunning starts or stops the stream, unless it is already so.
func (s *treeStream) setRunning(running bool) {
	switch {
	case running && s.stop == nil:
		ctx, cancel := context.WithCancel(context.Background())
		var wg sync.WaitGroup
		wg.Go(func() { s.run(ctx) })
		s.stop = func() { cancel(); wg.Wait() }
	case !running && s.stop != nil:
		s.stop()
		s.stop = nil
	}
}

func (s *treeStream) run(ctx context.Context) {
	p, interval := zeros[:s.node.size], s.node.interval
	w := throttle.NewWriter(s.sink, s.lim, throttle.WithContext(ctx))
	due := time.Now()
	for ctx.Err() == nil {
		if s.node.kind == timingOutNode {
			attempt, cancel := context.WithTimeout(ctx, interval)
			_, _ = throttle.NewWriter(s.sink, s.lim, throttle.WithContext(attempt)).Write(p)
			cancel()
			continue
		}
		_, _ = w.Write(p)
		switch s.node.kind {
		case restingNode:
			time.Sleep(interval)
		case chattyNode:
			if s.dropBacklog.Swap(false) {
				due = time.Now()
			}
			due = due.Add(interval)
			time.Sleep(time.Until(due))
		}
	}
}

// runPhase sets the tree in or out of its pause, and compares each stream with the model.
func (r *treeRun) runPhase(name string, inPause bool) {
	for _, link := range r.links {
		if link.node.pauses && inPause {
			link.control.Pause()
		} else {
			link.control.Resume()
		}
	}
	for _, s := range r.streams {
		s.setRunning(!s.node.pauses || !inPause)
	}
	time.Sleep(treeSettling)
	synctest.Wait()
	for _, s := range r.streams {
		s.bytes.Store(0)
		s.gaps.restart()
		s.dropBacklog.Store(true)
	}
	for _, link := range r.links {
		link.passed.bytes.Store(0)
	}
	time.Sleep(treeWindow)
	synctest.Wait()
	rates := fairRates(r.root, phase{inPause, r.fromBurst()})
	moved := map[*treeNode]float64{}
	for _, s := range r.streams {
		moved[s.node] += float64(s.bytes.Load())
	}
	for _, s := range r.streams {
		for _, fault := range s.compare(moved[s.node], rates[s.node]) {
			r.faults = append(r.faults, fmt.Sprintf("%s: %s %s", name, s.name, fault))
		}
	}
}

// fromBurst returns the bytes a second that each link passed beyond its rate in the last window. treeFaults checks that
// those are within the link's bound.
func (r *treeRun) fromBurst() map[*treeNode]float64 {
	rates := map[*treeNode]float64{}
	for _, link := range r.links {
		rates[link.node] = max(0, float64(link.passed.bytes.Load())/treeWindow.Seconds()-float64(link.node.rate))
	}
	return rates
}

// compare returns how the last window differs from a fair one. The bytes and the rate are those of all the streams of
// the node, since streams that use one limiter have equal turns and not equal bytes.
func (s *treeStream) compare(got, rate float64) (faults []string) {
	if rate == 0 {
		if got > 0 {
			faults = append(faults, fmt.Sprintf("and its equals moved %.0f bytes, want none", got))
		}
		return faults
	}
	// Grants do not shrink below a floor, so at a low rate the time to earn those adds to a turn: one of its own, one of a
	// rival, and one that goes ahead of both.
	least := float64(s.node.streams * chunkFloor)
	turn := longestTurn + time.Duration(s.wrappers)*guessedTurn + time.Duration(3*least/rate*float64(time.Second))
	// The window may begin just before a turn and end just after one, or the reverse. A period delays turns further.
	want, slack := rate*treeWindow.Seconds(), rate*(turn+s.periods).Seconds()
	if got < want-slack || got > want+slack {
		faults = append(faults, fmt.Sprintf("and its equals moved %.0f bytes, want %.0f ± %.0f", got, want, slack))
	}
	// A stream may also be silent for its own rest, and until each period above it begins again.
	allowed := turn + s.periods + s.node.interval
	if s.node.kind == timingOutNode {
		allowed = 2 * (turn + s.periods) // it may give up just before its turn
		if turn > s.node.interval {
			return faults // or always before it
		}
	}
	if gap := s.gaps.restart(); gap > allowed {
		faults = append(faults, fmt.Sprintf("waited %v for a turn at %.0f B/s, want at most %v", gap, rate, allowed))
	}
	return faults
}

// bound returns the most that the sinks under the link may see beyond its rate, in any window.
func (l *treeLink) bound() float64 {
	if l.node.kind == periodNode {
		return 4*bytesIn(l.node.interval, l.node.rate) + heldByChain(l.node.rate)
	}
	return allowedExcess(l.node.rate)
}

func (n *treeNode) anyPauses() bool {
	return n.pauses || slices.ContainsFunc(n.children, (*treeNode).anyPauses)
}

// treeFaults runs a tree in virtual time, and returns each way in which it differs from the model or breaks a bound.
func treeFaults(t *testing.T, root *treeNode) []string {
	r := &treeRun{root: root}
	synctest.Test(t, func(*testing.T) {
		r.build(root, "root", func() throttle.Limiter { return nil }, nil)
		r.runPhase("at first", false)
		if root.anyPauses() {
			r.runPhase("in the pause", true)
			r.runPhase("after the pause", false)
		}
		for _, link := range r.links {
			if excess, bound := link.excess(), link.bound(); excess > bound {
				r.faults = append(r.faults, fmt.Sprintf("%s passed %.0f bytes beyond its rate, want at most %.0f", link.name, excess, bound))
			}
		}
		for _, s := range r.streams {
			s.setRunning(false)
		}
	})
	return r.faults
}

func TestRandomTreesAreFairBoundedAndSmooth(t *testing.T) {
	testkit.Simulation(t)
	limitertest.Check(t, func(rt *rapid.T) {
		root := drawTree(rt)
		if faults := treeFaults(t, root); len(faults) > 0 {
			rt.Fatalf("%s\nin the tree%#v", strings.Join(faults, "\n"), root)
		}
	})
}
