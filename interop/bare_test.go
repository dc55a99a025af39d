package interop

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// A use is one thing that programs do with a stream. It records in the trial what each side sees, and returns what a
// limiter should be paid for it.
type use struct {
	name string
	run  func(*trial) cost
}

// A cost is the range of bytes that a limiter should be paid.
type cost struct{ least, most int64 }

func exactly(n int) cost { return cost{int64(n), int64(n)} }
func atLeast(n int) cost { return cost{int64(n), math.MaxInt64} }

// Each size is four chunks of its rate, so that calls are cut. Only at the high rate are chunks large enough for
// io.Copy to hand them to a ReadFrom.
var speeds = []struct {
	name string
	rate throttle.Rate
	size int
}{
	{"small chunks", 400 * throttle.KB, 16 * throttle.KB},
	{"large chunks", 5 * throttle.MB, 200 * throttle.KB},
}

func TestAWrappedStreamBehavesAsTheBareOne(t *testing.T) {
	// The uses mostly wait, so more of them run at once than t.Parallel would allow on a small machine.
	slots := make(chan struct{}, 8)
	var wg sync.WaitGroup
	uses := slices.Concat(streamUses(), datagramUses(), tlsUses, dnsUses, httpUses())
	if !testing.Short() { // which is how make test runs the race detector, and these have only one goroutine
		uses = slices.Concat(uses, fileUses, codecUses())
	}
	for _, u := range uses {
		for _, speed := range speeds {
			slots <- struct{}{}
			wg.Go(func() {
				defer func() { <-slots }()
				t.Run(u.name+"/"+speed.name, func(t *testing.T) { u.compare(t, speed.rate, speed.size) })
			})
		}
	}
	wg.Wait()
}

func (u use) compare(t *testing.T, rate throttle.Rate, size int) {
	data := testkit.Data(size)
	bare := &trial{T: t, data: slices.Clone(data)}
	u.run(bare)
	if len(bare.seen) == 0 {
		t.Fatal("the use recorded nothing to compare")
	}

	lim := bucket.MustNew(rate)
	wrapped := &trial{T: t, data: data, lim: lim}
	want := u.run(wrapped)
	if diff := cmp.Diff(bare.seen, wrapped.seen); diff != "" {
		t.Fatalf("the runs differ (-bare +wrapped):\n%s", diff)
	}
	testkit.Within(t, "bytes paid", lim.Stats().Bytes, max(1, want.least), want.most)
}
