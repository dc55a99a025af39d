// The grid runs in one goroutine, so the race detector could find nothing, and would make it ten times as slow.
//go:build !race

package nice

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

var (
	gridSeed  = flag.Uint64("grid.seed", 1, "the seed of the grid of paths")
	gridPaths = flag.Int("grid.paths", 400, "how many paths the grid has")
)

// An outcome is how nice did on one path.
type outcome struct {
	path        string
	idle, rival float64 // parts of the link
	queue, most time.Duration
}

func (o outcome) holds() bool { return o.idle >= 0.7 && o.queue < o.most && o.rival >= 0.8 }

// runPath draws a path. After 20 s to start, nice has the link to itself for 30 s each at its rate, at half of that and at
// its rate again. Then a rival comes, and has 10 s to start.
func runPath(r *rand.Rand) outcome {
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	l := newLink(between(100e3, 50e6), time.Duration(between(5, 600))*ms)
	l.buffer, l.jitter = time.Duration(between(50, 2000))*ms, time.Duration(r.Float64()*float64(l.roundTrip/5))
	l.loss, l.skewed, l.random = r.Float64()*0.005, r.IntN(2) == 0, rand.New(rand.NewPCG(r.Uint64(), 0))
	s := l.addNice()
	source := r.IntN(4)
	s.observes, s.receives = source < 2, source == 2

	l.runUntil(50 * second)
	l.capacity /= 2
	l.runUntil(80 * second)
	l.capacity *= 2
	l.runUntil(110 * second)
	rival := l.addLossBased()
	l.runUntil(150 * second)
	return outcome{
		path: fmt.Sprintf("%.1f MB/s, round trip %v, jitter %v, queue %v, Observe %v, download %v",
			l.capacity/1e6, l.roundTrip, l.jitter.Round(ms), l.buffer, s.observes, s.receives),
		idle: l.part(s, 20*second, 110*second), rival: l.part(rival, 120*second, 150*second),
		queue: l.delay(50, 20*second, 110*second), most: max(15*ms, 2*l.jitter),
	}
}

func TestMostRandomPathsAreUsedWithLittleQueueAndGivenUp(t *testing.T) {
	testkit.Simulation(t)
	r, held := rand.New(rand.NewPCG(*gridSeed, 0)), 0
	var idle, rival float64
	for range *gridPaths {
		o := runPath(r)
		if idle, rival = idle+o.idle, rival+o.rival; o.holds() {
			held++
		} else {
			t.Logf("%s: %.0f%% of the idle link, a median queue of %v, %.0f%% to the rival", o.path, 100*o.idle, o.queue.Round(ms), 100*o.rival)
		}
	}
	t.Logf("%d of %d paths hold; the mean is %.1f%% of the idle link, and %.1f%% to the rival",
		held, *gridPaths, 100*idle/float64(*gridPaths), 100*rival/float64(*gridPaths))
	testkit.Within(t, "the part of the paths that hold", float64(held)/float64(*gridPaths), 0.95, 1)
	testkit.Within(t, "the mean part of an idle link", idle/float64(*gridPaths), 0.93, 1)
}
