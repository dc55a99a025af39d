package fair

import (
	"container/heap"
	"math"

	"github.com/throttle/throttle/internal/callsize"
)

const (
	// maxLag is how many chunks a share can miss, by being slow to wake, and still catch up on.
	maxLag = 4
	// memory is how many rounds a share can sit out and keep that right.
	memory = 8
	// repriceEvery is how many of the parent's grants pass between two looks for shares that are stuck.
	repriceEvery = 32
	// maxLevel keeps a position exact to a byte at any weight.
	maxLevel = 1 << 32
)

// A dealer divides the parent's grants. It has no lock, reads no clock and never waits.
//
// A share's position is its bytes divided by its weight, and the waiting share with the lowest goes next. That alone
// would starve a stream of small writes, which is out of the line between any two of them. So a share that has had to
// wait keeps a seat until the round ends. To raise the level to the next in line, the dealer must set aside the part
// of every seated share, and they spend that without queueing. What they leave is free again when they queue, or when
// the round ends.
type dealer struct {
	line  line
	level float64
	chunk int64 // the parent's

	free, dealt     int64 // bytes in hand, before and after they are set aside
	waiting, seated int64 // sums of weights

	round, era, grants int64
	contended          int64 // the last round that began with a wait for the parent
	ticket, oldTicket  int64 // the last one drawn, now and at the last repricing
}

// A player is the dealer's record of a share.
type player struct {
	share    *Share
	weight   int64
	position float64
	spentTo  float64 // with a seat: what is set aside for it lies between this and the level
	era      int64   // a position from another era is void
	round    int64   // the last in which it had a seat
	minGrant int64   // of its present caller
	got      int64   // the last grant

	// These hold while it is in the line.
	index          int // -1 when it is not
	asked          int64
	ticket, joined int64
	regular        bool
}

func (d *dealer) held() int64 { return d.free + d.dealt }

// size returns the chunk of p, small enough that its turn comes as often as in a queue of equals.
func (d *dealer) size(p *player) int64 {
	total := d.waiting + d.seated
	if p.index < 0 && p.round != d.round {
		total += p.weight
	}
	turns := total / p.weight * max(1, p.share.callers.Load())
	return callsize.Crowded(d.chunk, callsize.RateOf(d.chunk), int(min(turns, math.MaxInt32)))
}

// grant returns how much of n the present caller of p is to get in one turn.
func (d *dealer) grant(p *player, n int64) int64 {
	return min(n, max(d.size(p), min(p.minGrant, d.chunk)))
}

// arrive brings the position of p up to date. Time away earns nothing.
func (d *dealer) arrive(p *player) {
	if p.index >= 0 {
		return
	}
	if p.era != d.era {
		p.era, p.position = d.era, d.level
	}
	if p.regular = d.round-p.round <= memory; !p.regular {
		p.position = max(p.position, d.level)
	}
}

func (p *player) pay(n int64) { p.position += float64(n) / float64(p.weight) }

// room returns how many bytes p is behind the level.
func (d *dealer) room(p *player) float64 { return (d.level - p.position) * float64(p.weight) }

// spend grants up to n from what is set aside, or nothing. Occasional callers may draw on it too: were they all to
// queue and take seats, most of each round would be set aside for shares that do not want it.
func (d *dealer) spend(p *player, n int64) int64 {
	d.arrive(p)
	n = d.grant(p, n)
	room := d.room(p)
	if n > d.dealt || room < 0 || p.regular && room < float64(n) {
		return 0
	}
	d.dealt -= n
	p.spentTo += float64(n) / float64(p.weight)
	p.pay(n)
	return n
}

// join puts p in the line for up to n bytes.
func (d *dealer) join(p *player, n int64) {
	d.arrive(p)
	if p.round == d.round {
		d.seated -= p.weight
		d.takeBack((d.level - p.spentTo) * float64(p.weight))
	}
	d.waiting += p.weight
	p.position = max(p.position, d.level-maxLag*float64(d.chunk)/float64(d.waiting+d.seated))
	d.ticket++
	p.asked, p.ticket, p.joined = n, d.ticket, d.round
	heap.Push(&d.line, p)
}

// leave takes p out of the line, with or without a seat.
func (d *dealer) leave(p *player, seat bool) {
	heap.Remove(&d.line, p.index)
	d.waiting -= p.weight
	if seat {
		p.round = d.round
		d.seated += p.weight
	} else if p.round == d.round {
		p.round--
	}
}

// next serves the first in line and returns it, or returns nil if that takes more than is in hand.
func (d *dealer) next() *player {
	if len(d.line) == 0 {
		return nil
	}
	p := d.line[0]
	if p.position > d.level && d.seated > 0 {
		cost := (p.position - d.level) * float64(d.seated)
		if paid := d.setAside(cost); paid < cost {
			d.level += paid / float64(d.seated)
			return nil
		}
	}
	d.level = max(d.level, p.position)
	n := d.grant(p, p.asked)
	if n <= d.held() && float64(n) <= d.room(p) {
		d.takeBack(float64(n - d.free)) // out of the line it could spend these, so it need not wait for others
	}
	if n > d.free {
		return nil
	}
	d.free -= n
	p.got = n
	p.pay(n)
	if !p.regular {
		// Newcomers start at the level, so a steady supply of them would keep it from ever rising.
		d.level += float64(n) / float64(d.waiting+d.seated)
	}
	seat := p.joined < d.contended || p.round == d.round
	if seat {
		p.spentTo = d.level - d.setAside(d.room(p))/float64(p.weight)
	}
	d.leave(p, seat)
	if d.level > maxLevel {
		d.rebase()
	}
	return p
}

// veteran returns a share that has waited long. It looks at only a few, so that a crowd's timeouts stay cheap.
func (d *dealer) veteran() *player {
	const sample = 64
	oldest := d.line[0]
	for i := range int64(min(sample, len(d.line))) {
		if p := d.line[(d.ticket+i)%int64(len(d.line))]; p.ticket < oldest.ticket {
			oldest = p
		}
	}
	return oldest
}

// setAside moves up to n bytes from free to dealt, and returns how many.
func (d *dealer) setAside(n float64) float64 {
	moved := int64(max(0, min(math.Ceil(n), float64(d.free))))
	d.free, d.dealt = d.free-moved, d.dealt+moved
	return float64(moved)
}

// takeBack moves up to n bytes from dealt to free.
func (d *dealer) takeBack(n float64) {
	moved := int64(max(0, min(n, float64(d.dealt))))
	d.free, d.dealt = d.free+moved, d.dealt-moved
}

// order returns how much to ask of the parent. A share that is alone asks for no more than it would directly.
func (d *dealer) order() int64 {
	if p := d.line[0]; len(d.line) == 1 && d.seated == 0 {
		return max(1, d.grant(p, p.asked)-d.free)
	}
	return d.chunk
}

// receive takes in a grant of the parent.
func (d *dealer) receive(n int64, v verdict) {
	if d.free += n; v != goesOn {
		d.endRound()
	}
	switch v {
	case contended:
		d.contended = d.round
	case quiet:
		d.rebase() // nobody has been held back, so nobody has anything to work off
	}
	if d.grants++; d.grants%repriceEvery == 0 {
		d.reprice()
	}
}

func (d *dealer) endRound() {
	d.free, d.dealt, d.seated = d.held(), 0, 0
	d.round++
}

// release gives up all that is in hand, and returns how much that was.
func (d *dealer) release() (n int64) {
	d.endRound()
	n, d.free = d.free, 0
	return n
}

// reprice counts the last grant of each long waiter as a chunk of today. One that was sized for a higher rate or a
// smaller crowd would take minutes to work off.
func (d *dealer) reprice() {
	for _, p := range d.line {
		if size := d.size(p); p.ticket <= d.oldTicket && p.got > size {
			d.forgive(p, p.got-size)
			p.got = size
		}
	}
	heap.Init(&d.line)
	d.oldTicket = d.ticket
}

// forgive takes n bytes off the position of p, but does not move it behind the level.
func (d *dealer) forgive(p *player, n int64) {
	least := min(p.position, d.level)
	p.pay(-n)
	p.position = max(p.position, least)
}

// adjust makes a change to p that may move it in the line or alter its weight.
func (d *dealer) adjust(p *player, change func()) {
	d.arrive(p)
	before := p.weight
	change()
	if p.index >= 0 {
		d.waiting += p.weight - before
		heap.Fix(&d.line, p.index)
	} else if p.round == d.round {
		d.seated += p.weight - before
	}
}

// rebase starts a new era, in which only those in the line keep their positions.
func (d *dealer) rebase() {
	d.era++
	for _, p := range d.line {
		p.era, p.position = d.era, p.position-d.level
	}
	d.level = 0
}
