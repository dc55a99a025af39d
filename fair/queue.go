package fair

// A flowQueue is a binary heap of the waiting flows, with the next to be served at index 0. It implements
// heap.Interface.
type flowQueue []*flow

func (q flowQueue) Len() int { return len(q) }

// Less puts the smaller request first among equals, so that an urgent message does not wait for a whole round of bulk.
func (q flowQueue) Less(i, j int) bool {
	a, b := q[i], q[j]
	if a.virtualFinish != b.virtualFinish {
		return a.virtualFinish < b.virtualFinish
	}
	return a.asked < b.asked || a.asked == b.asked && a.arrival < b.arrival
}

func (q flowQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *flowQueue) Push(x any) {
	f := x.(*flow)
	f.index, *q = len(*q), append(*q, f)
}

func (q *flowQueue) Pop() any {
	last := len(*q) - 1
	f := (*q)[last]
	f.index, (*q)[last], *q = -1, nil, (*q)[:last]
	return f
}

// longWaiting returns a flow that has waited long. It compares only a few, so that a timeout costs little even in a
// long queue.
func (q flowQueue) longWaiting() *flow {
	const sample = 64
	oldest := q[0]
	for _, f := range q[:min(sample, len(q))] {
		if f.arrival < oldest.arrival {
			oldest = f
		}
	}
	return oldest
}
