package throttle

import (
	"testing"

	"github.com/throttle/throttle/internal/facts"
)

// chunked is a limiter from outside the module, which has no fast path. It grants everything at once.
type chunked struct{ facts.Limiter }

func (chunked) Chunk() int { return 1000 }

// A side reads the clock only through a stopwatch that was started.
func TestOnlyACallThatIsCutIsTimed(t *testing.T) {
	for size, want := range map[int]bool{1: false, 1000: false, 1001: true} {
		var s side
		initSide(&s, writing, struct{}{}, chunked{facts.NoLimit}, settings{Context: t.Context()})
		if _, watch, err := s.prepay(s.canceler.Context(), size, traits{}); watch.running() != want || err != nil {
			t.Errorf("a write of %d bytes: timed is %v, with error %v", size, watch.running(), err)
		}
		fill := func(p []byte) (int, error) { return len(p), nil }
		if _, watch, err := s.readPart(fill, make([]byte, size), traits{}); watch.running() != want || err != nil {
			t.Errorf("a read of %d bytes: timed is %v, with error %v", size, watch.running(), err)
		}
	}
}
