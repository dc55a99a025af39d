package fair

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/throttle/throttle/internal/facts"
)

func TestTheQueueFollowsChangesToWaitingFlows(t *testing.T) {
	changes := map[string]func(s *scheduler, f *flow, n int64){
		"charge":    func(s *scheduler, f *flow, n int64) { s.account(f, n) },
		"refund":    func(s *scheduler, f *flow, n int64) { s.account(f, -n) },
		"weight":    func(s *scheduler, f *flow, n int64) { s.setWeight(f, n) },
		"new epoch": func(s *scheduler, _ *flow, n int64) { s.virtualTime += float64(n); s.newEpoch() },
		"resize":    func(s *scheduler, f *flow, n int64) { f.lastGrant = n; s.resizeLastGrants() },
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			s := &scheduler{parent: facts.State{Chunk: 1}}
			var flows []*flow
			for range 100 {
				share := new(Share)
				share.weight.Store(1)
				share.flow = newFlow(share, 1)
				s.account(&share.flow, random.Int64N(1000))
				s.request(&share.flow, 1+random.Int64N(3))
				flows = append(flows, &share.flow)
				change(s, flows[random.IntN(len(flows))], 1+random.Int64N(100))
			}
			slices.SortFunc(flows, func(a, b *flow) int {
				return cmp.Or(cmp.Compare(a.virtualFinish, b.virtualFinish), cmp.Compare(a.asked, b.asked), cmp.Compare(a.arrival, b.arrival))
			})
			for i, want := range flows {
				if got := s.queue.first(); got != want {
					t.Fatalf("turn %d goes to arrival %d, which finishes at %g; want arrival %d, at %g",
						i, got.arrival, got.virtualFinish, want.arrival, want.virtualFinish)
				}
				s.dequeue(want)
			}
		})
	}
}
