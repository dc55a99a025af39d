//go:build linux

package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/throttle/throttle"
)

// A series records when bytes passed. Its queries need it sorted.
type series []event

type event struct {
	at    time.Duration // since the start of the trial
	bytes int
}

func (s *series) add(at time.Duration, bytes int) { *s = append(*s, event{at, bytes}) }

func (s series) sort() {
	slices.SortFunc(s, func(a, b event) int { return cmp.Compare(a.at, b.at) })
}

func (s series) between(from, to time.Duration) series {
	index := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(s, at, func(e event, at time.Duration) int { return cmp.Compare(e.at, at) })
		return i
	}
	return s[index(from):index(to)]
}

func (s series) total() (bytes float64) {
	for _, e := range s {
		bytes += float64(e.bytes)
	}
	return bytes
}

// peak returns the most bytes in any interval of the given length.
func (s series) peak(length time.Duration) float64 {
	var most, sum, oldest int
	for _, e := range s {
		sum += e.bytes
		for ; e.at-s[oldest].at >= length; oldest++ {
			sum -= s[oldest].bytes
		}
		most = max(most, sum)
	}
	return float64(most)
}

// longestGap returns the longest time without an event.
func (s series) longestGap(from, to time.Duration) (longest time.Duration) {
	for _, e := range s.between(from, to) {
		longest, from = max(longest, e.at-from), e.at
	}
	return max(longest, to-from)
}

func bytesIn(d time.Duration, rate throttle.Rate) float64 { return d.Seconds() * float64(rate) }
