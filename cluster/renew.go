package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/clock"
)

// A renewer is the goroutine that renews a node's lease, from a first use until the node leaves.
type renewer struct {
	recheck chan struct{} // ends its sleep
	leaving atomic.Bool
	done    chan struct{}
	err     error // the error of the call to leave; set before done is closed
}

func (l *Limiter) startRenewer() {
	r := &renewer{recheck: make(chan struct{}, 1), done: make(chan struct{})}
	previous := l.renewer.Swap(r)
	go func() {
		// Redis ignores a call to leave that a later call has overtaken, and the bytes that it gives back would be lost.
		// The wait is bounded because that call may never be answered.
		if previous != nil {
			clock.Receive(previous.done, tick)
		}
		l.renew(r)
	}()
}

func (r *renewer) wake() {
	select {
	case r.recheck <- struct{}{}:
	default:
	}
}

// renew calls Redis for as long as the node is in use.
func (l *Limiter) renew(r *renewer) {
	b := acquireBatcher(l.store.client)
	defer close(r.done)
	defer b.release()
	overdue := func() { l.updateAndReport((*node).applyTimeout) }
	for {
		next := l.nextStep(r, b)
		switch {
		case next.sleep > 0:
			clock.Receive(r.recheck, next.sleep)
		case next.request.leave:
			if next.send {
				_, r.err = l.store.lease(b, next.request, callTimeout, func() {})
			}
			return
		default:
			reply, err := l.store.lease(b, next.request, next.timeLimit, overdue)
			if isRefusal(err) {
				l.failure.Store(&err)
			}
			l.updateAndReport(func(n *node) { n.applyReply(reply, err) })
		}
	}
}

// A step is what a renewer does next: it sleeps, or else it has a request.
type step struct {
	sleep     time.Duration
	request   request
	send      bool // a request to leave is to be sent
	timeLimit time.Duration
}

func (l *Limiter) nextStep(r *renewer, b *batcher) (s step) {
	busy := b.timing()
	l.update(func(n *node, waiters int) {
		untilIdle, untilDue := n.untilIdle(waiters), n.untilDue()
		switch {
		case untilIdle <= 0 || r.leaving.Load():
			s.request, s.send = n.leave()
		case untilDue > 0:
			s.sleep = min(untilIdle, untilDue)
		default:
			s.request = n.request(waiters, busy)
			s.timeLimit = n.timeLimit()
		}
	})
	return s
}

// Leave gives the node's share back to the others at once. Call it before the program ends; otherwise they get it only
// when the node's record expires, after 0.4 s or more. A node that is idle has left by itself, and one that is used
// afterwards joins again. Leave waits for Redis until ctx ends, and not at all while the node is offline.
func (l *Limiter) Leave(ctx context.Context) error {
	if l.queue() == nil {
		return nil
	}
	r := l.renewer.Load()
	if r == nil {
		return nil
	}
	r.leaving.Store(true)
	r.wake()
	if s := l.status(); s.Offline {
		return s.Err
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("cluster: leaving key %q: %w", l.store.key, ctx.Err())
	}
}

// update changes the node under the queue's lock, and returns its status afterwards.
func (l *Limiter) update(change func(n *node, waiters int)) (s Status) {
	l.q.Update(func(waiters int) throttle.Rate {
		change(&l.node, waiters)
		s = l.node.status()
		return l.node.syncLease()
	})
	return s
}

func (l *Limiter) status() Status { return l.update(func(*node, int) {}) }

// updateAndReport makes a change, and reports the status if it differs from the last report. Only a renewer calls
// it, before it leaves.
func (l *Limiter) updateAndReport(change func(*node)) {
	s := l.update(func(n *node, _ int) {
		n.lost = false
		change(n)
	})
	if l.node.report != nil && (s.Lost || s.reported() != l.reported) {
		l.reported = s.reported()
		l.node.report(s)
	}
}
