package callsize

import (
	"slices"
	"testing"
	"time"
)

// The policy is tested with real wrappers in package throttle. These are the cases that virtual time does not produce.
func TestGrowth(t *testing.T) {
	const ms = time.Millisecond
	slow, quick := Call{Bytes: 1000, Full: true, Busy: 40 * ms}, Call{Bytes: 1000, Full: true, Busy: ms / 10}
	doubled := func(busy time.Duration) Call { return Call{Bytes: 2000, Full: true, Busy: busy} }
	// The second doubling is as fast as the first, so it is taken back.
	rejected := []Call{slow, slow, doubled(40 * ms), {Bytes: 4000, Full: true, Waited: 40 * ms, Busy: 40 * ms}}
	thenDoubled := func(busy time.Duration) []Call { return append(slices.Clone(rejected), doubled(busy)) }
	// The second doubling pays, and leaves the stream waiting so long that no third is tried.
	passed, slower := Call{Bytes: 4000, Full: true, Waited: 50 * ms, Busy: 20 * ms}, Call{Bytes: 4000, Full: true, Waited: 70 * ms, Busy: 20 * ms}
	saved := func(bytes int, waited time.Duration) Call {
		return Call{Bytes: bytes, Full: true, Waited: waited, Busy: 40 * ms, Saved: true}
	}
	for name, c := range map[string]struct {
		calls []Call
		want  int
	}{
		"two slow calls double the size":                    {[]Call{slow, slow}, 2000},
		"the cost of a system call does not":                {[]Call{quick, quick}, 1000},
		"nor do two stalls with a quick call between":       {[]Call{slow, quick, slow}, 1000},
		"a call of no bytes says nothing":                   {[]Call{slow, slow, {Waited: time.Second}}, 2000},
		"a short wait is enough if nothing is lost":         {[]Call{slow, slow, saved(2000, 6*ms)}, 2000},
		"and no wait is not":                                {[]Call{slow, slow, saved(2000, 4*ms)}, 4000},
		"the end of the savings is no failed trial":         {[]Call{slow, slow, saved(2000, 0), saved(4000, 60*ms)}, 4000},
		"the largest size is not doubled":                   {[]Call{slow, slow, saved(maxSize, 0)}, 2000},
		"a doubling is judged only once":                    {[]Call{slow, slow, doubled(40 * ms), passed, slower}, 4000},
		"jitter does not bring the next measurement sooner": {append([]Call{slow, slow}, slices.Repeat([]Call{{Bytes: 1500, Busy: 45 * ms}}, 32)...), 2000},
		"nor does a source that is mostly idle":             {[]Call{{Bytes: 10, Busy: time.Second}, {Bytes: 10, Busy: time.Second}}, 1000},
		"jitter in a short call changes nothing":            {[]Call{slow, slow, {Bytes: 1010, Busy: 45 * ms}}, 2000},
		"after a small gain the next is tried":              {[]Call{slow, slow, doubled(40 * ms), {Bytes: 4000, Full: true, Waited: 38 * ms, Busy: 40 * ms}}, 8000},
		"a doubling that gains nothing is taken back":       {rejected, 2000},
		"jitter does not bring it back":                     {thenDoubled(39 * ms), 2000},
		"a fall in the speed does":                          {thenDoubled(41 * ms), 4000},
		"and so does a clear rise":                          {thenDoubled(35 * ms), 4000},
	} {
		var g Growth
		for _, call := range c.calls {
			g.Observe(call)
		}
		if got := g.Size(1000); got != c.want {
			t.Errorf("%s: size %d, want %d", name, got, c.want)
		}
	}
}

// A node of a shared limit has a chunk of more than 10 ms when Redis is far.
func TestAFewWaitersDoNotShrinkALargeChunk(t *testing.T) {
	if got := Crowded(100_000, 1_000_000, 4); got != 100_000 {
		t.Errorf("the chunk is %d, want 100000", got)
	}
}

func TestExpects(t *testing.T) {
	const ms = time.Millisecond
	var g Growth
	for _, bytes := range []int{1000, 1000, 2000, 4000, 8000, 16_000} {
		g.Observe(Call{Bytes: bytes, Full: true, Busy: 40 * ms})
	}
	for name, c := range map[string]struct {
		call Call
		want bool
	}{
		"jitter":             {Call{Bytes: 16_000, Busy: 120 * ms}, true},
		"a stall":            {Call{Bytes: 16_000, Busy: 200 * ms}, false},
		"a much larger call": {Call{Bytes: 64_000, Busy: 200 * ms}, true},
	} {
		if got := g.Expects(c.call); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
