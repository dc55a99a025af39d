package stream

import (
	"testing"

	"github.com/throttle/throttle/internal/facts"
)

// chunked is a limiter from outside the module, which has no fast path. It grants everything at once.
type chunked struct{ facts.Limiter }

func (chunked) Chunk() int { return 1000 }

// A flow reads the clock only through a stopwatch that was started.
func TestOnlyACallThatIsCutIsTimed(t *testing.T) {
	for size, want := range map[int]bool{1: false, 1000: false, 1001: true} {
		var f flow
		initFlow(&f, writing, struct{}{}, chunked{facts.NoLimit{}}, Settings{Context: t.Context()})
		if _, watch, err := f.prepay(f.stop.Context(), size, traits{}); watch.running() != want || err != nil {
			t.Errorf("a write of %d bytes: timed is %v, with error %v", size, watch.running(), err)
		}
		fill := func(p []byte) (int, error) { return len(p), nil }
		if _, watch, err := f.readPart(fill, make([]byte, size), traits{}); watch.running() != want || err != nil {
			t.Errorf("a read of %d bytes: timed is %v, with error %v", size, watch.running(), err)
		}
	}
}
