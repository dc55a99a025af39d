package fair

// A flowQueue is a heap of the waiting flows, with the next to be served at index 0. Each move of a flow costs a cache miss
// in a long queue, so a node has four children, which halves the moves.
type flowQueue []place

const children = 4

// A place is a flow with a copy of the fields that order it, so that a comparison reads no flow. Call fix after changing a
// queued flow, or use changeAll.
type place struct {
	virtualFinish  float64
	asked, arrival int64
	flow           *flow
}

// before puts the smaller request first among equals, so that an urgent message does not wait for a whole round of bulk.
func (a *place) before(b *place) bool {
	if a.virtualFinish != b.virtualFinish {
		return a.virtualFinish < b.virtualFinish
	}
	return a.asked < b.asked || a.asked == b.asked && a.arrival < b.arrival
}

func (q *flowQueue) push(f *flow) {
	f.index, *q = len(*q), append(*q, place{})
	q.fix(f)
}

func (q *flowQueue) remove(f *flow) {
	end := len(*q) - 1
	last := (*q)[end]
	(*q)[end], *q = place{}, (*q)[:end]
	if f.index < end {
		q.settle(f.index, last)
	}
	f.index = -1
}

// fix moves f to where it belongs after a change.
func (q flowQueue) fix(f *flow) { q.settle(f.index, place{f.virtualFinish, f.asked, f.arrival, f}) }

// settle moves the vacancy at index i up or down to where p belongs, and puts p there.
func (q flowQueue) settle(i int, p place) {
	for parent := (i - 1) / children; i > 0 && p.before(&q[parent]); i, parent = parent, (parent-1)/children {
		q.put(i, q[parent])
	}
	for first := i*children + 1; first < len(q); first = i*children + 1 {
		least := first
		for child := first + 1; child < min(first+children, len(q)); child++ {
			if q[child].before(&q[least]) {
				least = child
			}
		}
		if !q[least].before(&p) {
			break
		}
		q.put(i, q[least])
		i = least
	}
	q.put(i, p)
}

func (q flowQueue) put(i int, p place) { q[i], p.flow.index = p, i }

// changeAll applies change to every flow, and restores the order.
func (q *flowQueue) changeAll(change func(*flow)) {
	all := *q
	*q = all[:0] // a push writes only to places that have been read
	for _, p := range all {
		change(p.flow)
		q.push(p.flow)
	}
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
