package interrupt

import (
	"context"
	"sync"
	"testing"
)

// Notify and the end of the context race. Whichever wins, the next wait must find the signal empty.
func TestASignalIsEmptyAfterARaceWithItsContext(t *testing.T) {
	var s Signal
	s.Init()
	for i := range 20_000 {
		ctx := newContext(&Canceler{user: context.Background()})
		var wg sync.WaitGroup
		wg.Go(s.Notify)
		wg.Go(func() { ctx.end(context.Canceled) })
		if err := s.Wait(ctx); err != nil {
			s.Consume()
		}
		wg.Wait()
		if left := len(s.c); left > 0 {
			t.Fatalf("race %d left %d values in the signal", i, left)
		}
	}
}
