package fair

import "container/heap"

// A flowQueue is a binary heap of the waiting flows, with the next to be served at index 0. It implements
// heap.Interface.
type flowQueue []place

// A place is a flow with a copy of the fields that order it. In a long queue, reading them from the flows would cost a
// cache miss for most comparisons. So call fix after changing a queued flow, or use changeAll.
type place struct {
	virtualFinish  float64
	asked, arrival int64
	flow           *flow
}

func placeOf(f *flow) place { return place{f.virtualFinish, f.asked, f.arrival, f} }

func (q flowQueue) Len() int { return len(q) }

// Less puts the smaller request first among equals, so that an urgent message does not wait for a whole round of bulk.
func (q flowQueue) Less(i, j int) bool {
	a, b := &q[i], &q[j]
	if a.virtualFinish != b.virtualFinish {
		return a.virtualFinish < b.virtualFinish
	}
	return a.asked < b.asked || a.asked == b.asked && a.arrival < b.arrival
}

func (q flowQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].flow.index, q[j].flow.index = i, j
}

func (q *flowQueue) Push(x any) {
	f := x.(*flow)
	f.index, *q = len(*q), append(*q, placeOf(f))
}

func (q *flowQueue) Pop() any {
	last := len(*q) - 1
	f := (*q)[last].flow
	f.index, (*q)[last], *q = -1, place{}, (*q)[:last]
	return f
}

// fix moves f to where it belongs after a change.
func (q *flowQueue) fix(f *flow) {
	(*q)[f.index] = placeOf(f)
	heap.Fix(q, f.index)
}

// changeAll applies change to every flow, and restores the order.
func (q *flowQueue) changeAll(change func(*flow)) {
	for i, p := range *q {
		change(p.flow)
		(*q)[i] = placeOf(p.flow)
	}
	heap.Init(q)
}

// first returns the next flow to be served.
func (q flowQueue) first() *flow { return q[0].flow }

// longWaiting returns a flow that has waited long. It compares only a few, so that a timeout costs little even in a
// long queue.
func (q flowQueue) longWaiting() *flow {
	const sample = 64
	oldest := q[0]
	for _, p := range q[:min(sample, len(q))] {
		if p.arrival < oldest.arrival {
			oldest = p
		}
	}
	return oldest.flow
}
