//go:build linux

package main

import (
	"strings"
	"time"

	"github.com/throttle/throttle"
)

const (
	kB, mB     = throttle.KB, throttle.MB
	ms, second = time.Millisecond, time.Second
)

// A scenario is one table.
type scenario struct {
	name, about string
	atOnce      int // trials side by side: few if they need much CPU time or fine timing
	rows        []row
}

// ownContender reports whether the rows bring their limiter with them.
func (s scenario) ownContender() bool { return strings.HasPrefix(s.name, "nice") }

// A row is one trial, which is made for each contender. It returns no figures if the contender lacks the feature.
type row struct {
	name  string
	trial func(contender) []figure
}

var scenarios = []scenario{
	{"upload", "One upload at 80% of a link with a 5 ms queue", 1, []row{
		{"1 MB/s", smoothUpload(1 * mB)},
		{"10 MB/s", smoothUpload(10 * mB)},
		{"50 MB/s", smoothUpload(50 * mB)},
	}},
	{"stall", "Uploads share 3 MB/s, and the receiver stalls from 1 to 3 s", 3, []row{
		{"1 connection", stall(1, 100*ms)},
		{"16 connections", stall(16, second)},
	}},
	{"download", "Downloads share a limit, with no bottleneck", 6, []row{
		{"1 at 100 kB/s", downloads(1, 100*kB)},
		{"16 at 100 kB/s", downloads(16, 100*kB)},
		{"1 at 1 MB/s", downloads(1, 1*mB)},
		{"16 at 1 MB/s", downloads(16, 1*mB)},
		{"1 at 10 MB/s", downloads(1, 10*mB)},
		{"16 at 10 MB/s", downloads(16, 10*mB)},
	}},
	{"neighbour", "Downloads at 80% of a link with a 300 ms queue", 3, []row{{"16 at 1 MB/s", crowdedLink}}},
	{"rival", "A download at 1 MB/s, and a flow that fills the 200 ms queue of a 2.5 MB/s link", 6,
		withAndWithoutTimestamps("download", route{link: usualNiceLink, queue: niceQueue}, besideRival)},
	{"paths", "One transfer at 1 MB/s, on a 2.5 MB/s link that is hard to measure", 8, shapedPaths()},
	{"idle", "One busy connection and 15 idle ones share 10 MB/s", 3, bothWays(mostlyIdle)},
	{"rise", "The limit rises from 100 kB/s to 10 MB/s at 2 s", 3, bothWays(rise)},
	{"cut", "The limit falls from 10 MB/s to 1 MB/s at 2 s", 3, []row{{"download", cut}}},
	{"lift", "A limit of 1 MB/s is lifted at 2 s, and the figures are of a 25 MB/s link", 3, []row{{"download", lift}}},
	{"pause", "A limit of 3 MB/s is paused from 1 to 3 s", 6, bothWays(pause)},
	{"changes", "Random rates from 1 B/s to 5 MB/s, and pauses", 12, changeRows()},
	{"far", "One connection at 20 MB/s", 3, []row{
		{"download, 200 ms", far(download, route{roundTrip: 200 * ms})},
		{"upload, 200 ms", far(upload, route{roundTrip: 200 * ms})},
		{"download, 200 ms, IPv6", far(download, route{roundTrip: 200 * ms, ipv6: true})},
	}},
	{"nice", "One transfer with package nice and no ceiling, and a 200 ms queue", 8, niceRows(250*kB, 2500*kB)},
	{"nice-fast", "The same on a faster link", 3, niceRows(25 * mB)},
	{"nice-cases", "The same at 2.5 MB/s and 25 ms, with one thing changed", 8, niceCases()},
	{"nice-paths", "The same at 2.5 MB/s on paths that are hard to measure", 12, nicePaths()},
	{"disk", "A copy to a file", 1, []row{{"15 MB/s", copyToFile(15 * mB)}}},
}

func bothWays(trial func(contender, direction) []figure) (rows []row) {
	for _, d := range []direction{upload, download} {
		rows = append(rows, row{string(d), func(c contender) []figure { return trial(c, d) }})
	}
	return rows
}
