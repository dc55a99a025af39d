//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

func printTable(s scenario, who []contender) {
	columns := []string{"Case", "Figure"}
	for _, c := range who {
		columns = append(columns, c.name)
	}
	fmt.Printf("\n### %s: %s\n\n", s.name, s.about)
	printCells(columns)
	fmt.Printf("|%s\n", strings.Repeat("---|", len(columns)))
	for i, results := range runTrials(s, who) {
		fullest := slices.MaxFunc(results, func(a, b []figure) int { return len(a) - len(b) })
		for j, f := range fullest {
			cells := []string{s.rows[i].name, f.name}
			for _, figures := range results {
				if figures == nil {
					cells = append(cells, "not supported")
				} else {
					cells = append(cells, figures[j].value)
				}
			}
			printCells(cells)
		}
	}
}

// printRows prints a scenario that has one contender, with a line for each row.
func printRows(s scenario) {
	fmt.Printf("\n### %s: %s\n\n", s.name, s.about)
	for i, results := range runTrials(s, []contender{{}}) {
		names, values := []string{"Case"}, []string{s.rows[i].name}
		for _, f := range results[0] {
			names, values = append(names, f.name), append(values, f.value)
		}
		if i == 0 {
			printCells(names)
			fmt.Printf("|%s\n", strings.Repeat("---|", len(names)))
		}
		printCells(values)
	}
}

func printCells(cells []string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

// runTrials returns the figures by row, then by contender.
func runTrials(s scenario, who []contender) [][][]figure {
	results := make([][][]figure, len(s.rows))
	slots := make(chan struct{}, s.atOnce)
	var running sync.WaitGroup
	for i, r := range s.rows {
		results[i] = make([][]figure, len(who))
		for j, c := range who {
			slots <- struct{}{}
			running.Go(func() {
				results[i][j] = r.trial(c)
				<-slots
			})
		}
	}
	running.Wait()
	return results
}
