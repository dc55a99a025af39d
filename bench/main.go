// Bench measures this module beside its peers, in one run, and prints the tables of docs/performance.md.
//
//	bench [SECTION]...
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

type section struct {
	name  string
	run   func()
	needs string // a program, if any
}

var sections = []section{
	{"calls", calls, ""}, {"cpu", transferCPU, ""}, {"accuracy", accuracy, ""}, {"wake", wake, ""}, {"streams", streams, ""},
	{"jobs", manyFiles, ""}, {"sftp", sftpTransfers, ""}, {"packets", packets, ""}, {"fair", fairness, ""},
	{"small", smallStream, ""}, {"command", command, "pv"},
	{"local", oneMachine, ""}, {"quota", quotas, ""},
	{"cluster", shared, "redis-server"}, {"far", far, "redis-server"}, {"keys", keys, "redis-server"}, {"batches", batches, ""},
}

// roles run only when named: the other ends of transfers, and the data for a plot.
var roles = map[string]func(args []string){
	"sink": sink, "source": source, "shape": shape, "node": node, "users": users, "collapse": collapse,
	"member": member,
}

func main() {
	args := os.Args[1:]
	if len(args) > 0 && roles[args[0]] != nil {
		roles[args[0]](args[1:])
		return
	}
	for _, name := range args {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.name == name }) {
			log.Fatalf("there is no section %q", name)
		}
	}
	chosen := slices.DeleteFunc(sections, func(s section) bool { return len(args) > 0 && !slices.Contains(args, s.name) })
	if runtime.GOOS != "linux" {
		log.Fatal("the benchmarks need Linux, whose counters they read")
	}
	for _, s := range chosen {
		if _, err := exec.LookPath(s.needs); s.needs != "" && err != nil {
			log.Fatalf("the section %q needs %s; install it, or name other sections, as in make bench ARGS=calls", s.name, s.needs)
		}
	}
	for _, s := range chosen {
		s.run()
	}
}

// medians makes each trial several times, in turn, so that a noisy moment hits all alike. For each trial it returns
// the median of each of its figures.
func medians[T any](runs int, subjects []T, trial func(T) []float64) [][]float64 {
	samples := make([][][]float64, len(subjects))
	for range runs {
		for i, s := range subjects {
			samples[i] = append(samples[i], trial(s))
		}
	}
	out := make([][]float64, len(subjects))
	for i, runs := range samples {
		for figure := range runs[0] {
			slices.SortFunc(runs, func(a, b []float64) int { return cmp.Compare(a[figure], b[figure]) })
			out[i] = append(out[i], runs[len(runs)/2][figure])
		}
	}
	return out
}

func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

// cpuTime returns the user and system seconds of this process so far.
func cpuTime() float64 {
	var u syscall.Rusage
	testkit.OK(syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
}

// jain is 1 if all shares are equal, and 1/n if one has everything.
func jain(shares []float64) float64 {
	var sum, squares float64
	for _, x := range shares {
		sum, squares = sum+x, squares+x*x
	}
	return sum * sum / (float64(len(shares)) * squares)
}

// offBy returns by how many percent n bytes in d miss a rate.
func offBy(n float64, d time.Duration, rate int64) float64 {
	return (n/d.Seconds()/float64(rate) - 1) * 100
}
