// Package testkit holds the helpers that the tests of several packages share.
package testkit

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Must returns v, for set-up that cannot fail.
func Must[T any](v T, err error) T {
	OK(err)
	return v
}

// OK panics on an error from set-up that cannot fail.
func OK(err error) {
	if err != nil {
		panic(err)
	}
}

// Virtual runs f as a subtest in virtual time.
func Virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// Simulation skips the test under -short, which is how make test runs the race detector. It is for a long computation
// whose code other tests run concurrently too. make test still runs it without the detector, and make test-race with it.
func Simulation(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long simulation")
	}
}

// Within fails the test unless got is between lo and hi.
func Within[T ~int | ~int64 | ~float64](t testing.TB, what string, got, lo, hi T) {
	t.Helper()
	if inside := got >= lo && got <= hi; !inside { // NaN is outside
		t.Errorf("%s = %v, want %v to %v", what, got, lo, hi)
	}
}

// Near fails the test unless got is within a fraction of want.
func Near[T ~int | ~int64 | ~float64](t testing.TB, what string, got, want T, fraction float64) {
	t.Helper()
	slack := T(float64(want) * fraction)
	Within(t, what, got, want-slack, want+slack)
}

// Timed returns how long f took.
func Timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// For returns a context that ends after d, or with the test.
func For(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// Data returns n bytes in which loss, repetition and reordering all show.
func Data(n int) []byte {
	p := make([]byte, n)
	Must(rand.NewChaCha8([32]byte{}).Read(p))
	return p
}

// Lines decodes a file of JSON values.
func Lines[T any](t testing.TB, path string) (values []T) {
	t.Helper()
	f := Must(os.Open(path))
	defer func() { OK(f.Close()) }()
	for d := json.NewDecoder(f); d.More(); {
		var v T
		OK(d.Decode(&v))
		values = append(values, v)
	}
	if len(values) == 0 {
		t.Fatalf("%s is empty", path)
	}
	return values
}

// Zeros is an endless source.
type Zeros struct{}

func (Zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// A Meter records when bytes moved. It is also a sink that discards them.
type Meter struct {
	mu     sync.Mutex
	times  []time.Time
	totals []int64 // after each entry
}

// Add records n bytes now.
func (m *Meter) Add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals = append(m.totals, m.before(len(m.totals))+int64(n))
	m.times = append(m.times, time.Now())
}

func (m *Meter) Write(p []byte) (int, error) {
	m.Add(len(p))
	return len(p), nil
}

func (m *Meter) before(i int) int64 {
	if i == 0 {
		return 0
	}
	return m.totals[i-1]
}

// Total returns all the bytes recorded.
func (m *Meter) Total() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.before(len(m.totals))
}

// Peak returns the most bytes in any window of the given length, both ends included.
func (m *Meter) Peak(window time.Duration) (peak int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := 0
	for last, at := range m.times {
		for at.Sub(m.times[first]) > window {
			first++
		}
		peak = max(peak, m.totals[last]-m.before(first))
	}
	return peak
}
