package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func TestTheRateFallsAndRecovers(t *testing.T) {
	var out strings.Builder
	testkit.OK(run(&out, 40*time.Millisecond))
	lowest, highest := map[int]int{500: 1 << 30}, map[int]int{}
	for _, line := range strings.Split(strings.TrimSpace(out.String()), "\n")[1:] {
		var seconds float64
		var capacity, rate int
		testkit.Must(fmt.Sscan(line, &seconds, &capacity, &rate))
		lowest[capacity], highest[capacity] = min(lowest[capacity], rate), max(highest[capacity], rate)
	}
	testkit.Within(t, "lowest rate while slow", lowest[500], 50, 500)
	testkit.Within(t, "highest rate afterwards", highest[4000], 501, 4000)
}
