//go:build linux

package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
)

var (
	only       = flag.String("only", "", "run one `contender`: shaped, unshaped or x/time")
	listen     = flag.Bool("listen", false, "make the limited side accept its connections instead of dialling")
	congestion = flag.String("cc", "cubic", "the congestion control `algorithm`")
	diskDir    = flag.String("dir", os.TempDir(), "a `directory` on a disk, for the disk scenario")
	plotData   = flag.Bool("plot", false, "print the data for the plot instead of the tables")
	rowPattern = flag.String("rows", "", "run only the rows whose names match a `regexp`")
	seed       = flag.Uint64("seed", 1, "the `number` that chooses the sequences of the changes scenario")
)

// The main thread cannot exit, so no goroutine that enters a namespace may run on it.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	log.SetPrefix("wire: ")
	flag.Parse()
	chosen, who := chooseScenarios(flag.Args()), chooseContenders(*only)
	if *plotData || slices.ContainsFunc(chosen, func(s scenario) bool { return s.name != "disk" }) {
		if err := checkRequirements(); err != nil {
			log.Fatal(err)
		}
		keepCoresAwake()
	}
	switch {
	case *plotData && slices.Equal(flag.Args(), []string{"nice"}):
		printNicePlotData()
		return
	case *plotData:
		printPlotData(who)
		return
	}
	fmt.Printf("Congestion control is %s, and the round trip %v unless stated. ", *congestion, usualRoundTrip)
	fmt.Println("Traffic is TCP payload before the bottleneck, as a multiple of the limit.")
	wanted, err := regexp.Compile(*rowPattern)
	if err != nil {
		log.Fatalf("-rows: %v", err)
	}
	for _, s := range chosen {
		s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return !wanted.MatchString(r.name) })
		if s.ownContender() {
			printRows(s)
			continue
		}
		printTable(s, who)
	}
}

func chooseScenarios(names []string) (chosen []scenario) {
	if len(names) == 0 {
		return scenarios
	}
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			log.Fatalf("there is no scenario %q: give flags first, then any of %v", name, known)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen
}

func chooseContenders(name string) []contender {
	if name == "" {
		return contenders
	}
	i := slices.IndexFunc(contenders, func(c contender) bool { return c.name == name })
	if i < 0 {
		log.Fatalf("there is no contender %q: use shaped, unshaped or x/time", name)
	}
	return contenders[i : i+1]
}
