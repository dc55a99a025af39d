package backpressure

import "time"

const (
	// costsPerInterval sizes the interval of a busy receiver, so that the fixed cost takes an eighth of its time.
	costsPerInterval = 8
	// fullBatchMargin caps the interval at this multiple of a full batch's time. Longer intervals gain nothing, and
	// with a lower cap the pending full batches would wait for more than two intervals.
	fullBatchMargin = 2
	// maxStep caps a growing interval at this multiple of the last batch's time. The rate is still low while the
	// interval grows, and a few short intervals raise it sooner than one long one.
	maxStep = 3
	// A measurement is noisy, so the interval changes only when its target is further away than these factors.
	growAt, shrinkAt = 1.25, 1.8
	// A probe costs one fixed cost. Probes are this many fixed costs apart, and at least this many base intervals.
	costsPerProbe, intervalsPerProbe = 20, 10
	// leastItemTime is the least part of a batch's time that is attributed to its items. A smaller part could not be
	// told from noise.
	leastItemTime = 0.2
	// Producers count as held back if they wait for 1/heldDivisor of the time.
	heldDivisor = 4
	// lightLoad is the target utilization of the consumer while producers are not held back.
	lightLoad = 0.7
	// defaultMaxIntervals is the longest interval, in base intervals, when the user gave no maximum.
	defaultMaxIntervals = 10
)

// A tuner chooses a receiver's interval. It has no lock and reads no clock.
//
// It takes the time of a batch to be a fixed cost plus a cost for each unit of size. Batches of equal size cannot tell
// the two apart, so now and then the receiver processes the first item of a batch alone. That is a probe.
type tuner struct {
	base, longest time.Duration // the range of the interval
	// onlyIfOverrun is set unless the user gave a maximum. The interval then grows only if no rate can meet it.
	onlyIfOverrun bool
	smallest      int64 // the size of a batch at the minimum rate
	full          int64 // the size at which a batch ends early

	interval time.Duration
	fixed    time.Duration // the cost of each batch
	perUnit  float64       // the cost of each unit of size, in nanoseconds
	overruns int           // batches in a row that were no larger than smallest, and took longer than base
	held     bool          // the consumer's speed held producers back during the last batch
	probedAt time.Time
	last     Batch
}

func newTuner(interval time.Duration, s settings, maxBatch int) tuner {
	t := tuner{base: interval, interval: interval, longest: s.maxInterval, full: int64(maxBatch)}
	// Half as much again allows for the bucket's burst.
	t.smallest = int64(min(1.5*float64(s.min)*interval.Seconds(), float64(maxBatch)))
	switch {
	case s.off:
		t.longest = interval
	case s.maxInterval == 0:
		t.longest, t.onlyIfOverrun = max(interval, defaultMaxIntervals*interval), true // the product may overflow
	}
	return t
}

// An observation is a finished batch, with what the receiver saw while it was made.
type observation struct {
	Batch
	items   int
	elapsed time.Duration // since the batch before
	held    bool          // producers waited for much of that, and not only for the maximum rate
	probe   Batch         // its first item, if that was processed alone and is not counted here
}

func (t *tuner) lengthened() bool { return t.interval > t.base }

// mayLengthen reports whether a longer interval is allowed, and might be of use. Two overruns are needed because a single
// one may be a stall.
func (t *tuner) mayLengthen() bool {
	return t.longest > t.base && (t.lengthened() || t.held && (!t.onlyIfOverrun || t.overruns >= 2))
}

// wantsProbe reports whether the first item of the next batch should be processed alone.
func (t *tuner) wantsProbe(now time.Time) bool {
	fixed := min(t.fixed, t.last.Processing) // a batch that took less shows that the cost has fallen
	return t.mayLengthen() && now.Sub(t.probedAt) >= max(costsPerProbe*fixed, intervalsPerProbe*t.base)
}

// observe records a batch, and may change the interval.
func (t *tuner) observe(o observation) {
	t.last = o.Batch
	t.held = o.held && o.Processing >= t.base/2 // with an idle consumer, only the initial rate holds producers back
	t.overruns++
	if o.Processing <= t.base || o.Size > t.smallest && o.items > 1 {
		t.overruns = 0
	}
	switch {
	case o.probe.Size > 0:
		t.fit(o.probe, o.Batch)
	case o.items == 1 && t.mayLengthen() && t.perUnit*float64(o.Size) <= float64(t.fixed) && 2*o.Size <= t.full:
		t.fixed = o.Processing // a batch of one item serves as a probe, unless the item is large or took most of the time
	case !t.lengthened():
		return
	}
	target := t.target(o)
	if ratio := float64(target) / float64(t.interval); ratio > growAt || ratio < 1/shrinkAt {
		t.interval = min(max(target, t.base), t.longest)
	}
}

// target returns the interval that o calls for, which may be outside the allowed range.
func (t *tuner) target(o observation) time.Duration {
	switch {
	case t.onlyIfOverrun && float64(t.fixed)+t.perUnit*float64(t.smallest) < lightLoad*float64(t.base):
		return 0
	case t.held:
		return t.busyInterval()
	}
	return t.lightInterval(o)
}

// fit finds the two costs from a probe and the rest of its batch.
func (t *tuner) fit(probe, rest Batch) {
	t.probedAt = rest.Finished
	if rest.Size > probe.Size {
		t.perUnit = max(0, float64(rest.Processing-probe.Processing)/float64(rest.Size-probe.Size))
	}
	t.fixed = max(0, probe.Processing-time.Duration(t.perUnit*float64(probe.Size)))
}

// busyInterval returns the interval that gives nearly the throughput of full batches.
func (t *tuner) busyInterval() time.Duration {
	fullBatch := float64(t.fixed) + t.itemTime(t.last)*float64(t.full)/float64(t.last.Size)
	step := max(float64(t.interval), maxStep*float64(t.last.Processing))
	return time.Duration(min(costsPerInterval*float64(t.fixed), fullBatchMargin*fullBatch, step))
}

// lightInterval returns the shortest interval that carries the load of o, up to the present one. It is zero if the base
// interval does.
func (t *tuner) lightInterval(o observation) time.Duration {
	fixed := float64(min(t.fixed, o.Processing))
	itemLoad := (float64(o.Processing) - fixed) / float64(o.elapsed)
	// This is in batches a nanosecond. There is at most one batch for each item.
	batchesAtBase := min(1/float64(t.base), float64(o.items)/float64(o.elapsed))
	if fixed*batchesAtBase+itemLoad <= (1+lightLoad)/2 {
		return 0
	}
	if itemLoad >= lightLoad {
		return t.interval
	}
	return time.Duration(min(fixed/(lightLoad-itemLoad), float64(t.interval)))
}

// itemTime returns the nanoseconds of b that grow with its size.
func (t *tuner) itemTime(b Batch) float64 {
	return max(float64(b.Processing-t.fixed), leastItemTime*float64(b.Processing))
}

// forEstimator returns b as it would have been had it filled the present interval. An estimator knows only the base
// interval, and from a small batch it would take the fixed cost for a slow consumer.
func (t *tuner) forEstimator(b Batch) Batch {
	if !t.lengthened() {
		return b
	}
	b.SchedulingDelay = time.Duration(float64(b.SchedulingDelay) * float64(t.base) / float64(t.interval))
	itemTime := t.itemTime(b)
	if scale := min(float64(t.full)/float64(b.Size), float64(t.interval-t.fixed)/itemTime); scale > 1 {
		b.Size, b.Processing = int64(float64(b.Size)*scale), b.Processing+time.Duration(itemTime*(scale-1))
	}
	return b
}
