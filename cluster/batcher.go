package cluster

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/internal/clock"
)

const (
	// callSpacing sets the ceiling of a client, 2,000 calls a second.
	callSpacing = time.Second / 2000
	// plannedSpacing spreads the regular calls over three quarters of that, so that a new node finds no queue.
	plannedSpacing = callSpacing * 4 / 3
	// maxBatch keeps one pipeline from holding up the server for more than a few milliseconds.
	maxBatch = 256
	// A client sends up to batchesPerInterval pipelines while each of its nodes calls once, and has about
	// batchesInFlight of them under way, each on a connection of its own.
	batchesPerInterval = 50
	batchesInFlight    = 4
)

// A batcher sends the calls of all the nodes that use one client. It groups them into pipelines, and keeps them below
// the ceiling.
type batcher struct {
	client redis.Scripter
	shared bool // it is in batchers, which needs a client that can be a map key

	mu        sync.Mutex
	nodes     int
	queue     []*call
	sending   bool
	inFlight  int // calls that were sent and have no result yet
	nextBatch time.Time
	roundTrip time.Duration // of the latest batch that was answered
}

// A call is one run of the script.
type call struct {
	key    string
	args   []any
	result chan *redis.Cmd
	sent   time.Time // zero while it is in the queue
}

// batchers has an entry for a client only while one of its nodes is in use.
var batchers struct {
	sync.Mutex
	byClient map[redis.Scripter]*batcher
}

// acquireBatcher returns the batcher of client, and counts the caller as one of its nodes until it calls release.
func acquireBatcher(client redis.Scripter) *batcher {
	if !reflect.ValueOf(client).Comparable() {
		return &batcher{client: client, nodes: 1}
	}
	batchers.Lock()
	defer batchers.Unlock()
	b := batchers.byClient[client]
	if b == nil {
		if batchers.byClient == nil {
			batchers.byClient = map[redis.Scripter]*batcher{}
		}
		b = &batcher{client: client, shared: true}
		batchers.byClient[client] = b
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.nodes++
	return b
}

func (b *batcher) release() {
	batchers.Lock()
	defer batchers.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.nodes--
	if b.nodes == 0 && b.shared {
		delete(batchers.byClient, b.client)
	}
}

// timing returns how often a busy node may call, and how long a call would take now.
func (b *batcher) timing() timing {
	b.mu.Lock()
	defer b.mu.Unlock()
	return timing{b.interval(), b.gap() + time.Duration(len(b.queue))*callSpacing + b.roundTrip}
}

func (b *batcher) interval() time.Duration { return max(tick, time.Duration(b.nodes)*plannedSpacing) }

// gap returns the least time between two batches. Full batches at that distance still reach the ceiling.
func (b *batcher) gap() time.Duration {
	gap := b.interval() / batchesPerInterval
	if b.inFlight > 0 {
		gap = max(gap, b.roundTrip/batchesInFlight)
	}
	return min(gap, maxBatch*callSpacing)
}

// submit has the script run on key with the next batch.
func (b *batcher) submit(key string, args ...any) *call {
	c := &call{key: key, args: args, result: make(chan *redis.Cmd, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, c)
	if !b.sending {
		b.sending = true
		go b.sendQueue()
	}
	return c
}

// await returns the result of c. If that has not come within limit of the sending, it calls overdue and waits on. Time
// in the queue does not count, because it says nothing about the server.
func (b *batcher) await(c *call, limit time.Duration, overdue func()) (string, error) {
	for left := limit; left > 0; left = limit - b.sinceSent(c) {
		if result, ok := clock.Receive(c.result, left); ok {
			return result.Text()
		}
	}
	overdue()
	return (<-c.result).Text()
}

func (b *batcher) sinceSent(c *call) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.sent.IsZero() {
		return 0
	}
	return time.Since(c.sent)
}

// sendQueue sends batches until the queue is empty.
func (b *batcher) sendQueue() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 {
		wait := time.Until(b.nextBatch)
		b.mu.Unlock()
		_ = clock.Sleep(context.Background(), wait)
		b.mu.Lock()
		now, batch := time.Now(), slices.Clone(b.queue[:min(len(b.queue), maxBatch)])
		for _, c := range batch {
			c.sent = now
		}
		go b.send(batch, b.roundTrip)
		b.queue = slices.Delete(b.queue, 0, len(batch))
		b.nextBatch = now.Add(max(b.gap(), time.Duration(len(batch))*callSpacing))
		b.inFlight += len(batch)
	}
	b.sending = false
}

// send runs a batch, and hands each call its result.
func (b *batcher) send(batch []*call, roundTrip time.Duration) {
	for _, group := range split(b.client, batch, roundTrip) {
		go func() {
			start := time.Now()
			results := group.run()
			b.mu.Lock()
			b.inFlight -= len(results)
			if results[0].Err() == nil {
				b.roundTrip = clampLatency(time.Since(start), b.roundTrip)
			}
			b.mu.Unlock()
			for i, c := range group.calls {
				c.result <- results[i]
			}
		}()
	}
}
