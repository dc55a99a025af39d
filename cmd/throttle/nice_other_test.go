//go:build !linux

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestNiceSaysOnceThatItHasNoEffectAndKeepsTheLimit(t *testing.T) {
	t.Parallel()
	const warning = "--nice has no effect"
	addr, stderr := startProxy(t, serve(t, echoAtEnd), "--nice", "-L", "1MB")
	for range 2 {
		took := testkit.Timed(func() { roundTrip(t, addr, testkit.Data(350_000)) })
		testkit.Within(t, "time", took, 500*time.Millisecond, time.Minute)
	}
	stderr.await(t, warning)
	testkit.Near(t, "warnings", strings.Count(stderr.String(), warning), 1, 0)
}
