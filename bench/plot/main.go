// Plot draws a picture for the docs from the table that a real run prints on its standard input.
//
//	plot backpressure|collapse|nice|shape|wire FILE.png
package main

import (
	"bufio"
	"errors"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

type table [][]string

var pictures = map[string]func(table) [][]*plot.Plot{
	"backpressure": backpressure, "collapse": collapse, "nice": nice, "shape": shape, "wire": wire,
}

func main() {
	if len(os.Args) != 3 || pictures[os.Args[1]] == nil {
		log.Fatal("usage: plot backpressure|collapse|nice|shape|wire FILE.png < TABLE")
	}
	var rows table
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		rows = append(rows, strings.Fields(in.Text()))
	}
	if len(rows) < 2 {
		log.Fatal("the table is empty")
	}
	plot.DefaultFont.Variant = "Sans"
	if err := save(pictures[os.Args[1]](rows), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// backpressure reads the output of examples/backpressure.
func backpressure(rows table) [][]*plot.Plot {
	rows = rows[1:]
	rate, backlog := panel("", "kB/s"), panel("seconds", "backlog, kB")
	rate.Legend.Add("the consumer's capacity", line(rate, rows, 0, 1, 1))
	rate.Legend.Add("the rate that is set", line(rate, rows, 0, 2, 2))
	line(backlog, rows, 0, 4, 0)
	return [][]*plot.Plot{{rate}, {backlog}}
}

// collapse reads rows of a receiver, seconds, its rate and its interval.
func collapse(rows table) [][]*plot.Plot {
	rate, interval := panel("", "rate that is set, rows a second"), panel("seconds", "interval, s")
	for color, name := range []string{"Spark", "default", "WithMaxInterval"} {
		own := slices.DeleteFunc(slices.Clone(rows), func(r []string) bool { return r[0] != name })
		line(rate, own, 1, 2, color)
		interval.Legend.Add(name, line(interval, own, 1, 3, color))
	}
	interval.Legend.Left = false
	interval.Y.Max *= 1.6 // leaves room for the legend
	return [][]*plot.Plot{{rate}, {interval}}
}

// shape reads rows of a name, seconds and megabytes so far, and draws a panel for each name.
func shape(rows table) (grid [][]*plot.Plot) {
	const columns = 3
	for n := 0; len(rows) > 0; n++ {
		end := 0
		for end < len(rows) && rows[end][0] == rows[0][0] {
			end++
		}
		p := panel("seconds", "MB")
		p.Title.Text = rows[0][0]
		line(p, rows[:end], 1, 2, 2)
		p.X.Max, p.Y.Max = 2, 2
		if n%columns == 0 {
			grid = append(grid, make([]*plot.Plot, columns))
		}
		grid[n/columns][n%columns], rows = p, rows[end:]
	}
	return grid
}

// wire reads rows of a panel, a contender, seconds and a value, and draws a line for each contender.
func wire(rows table) [][]*plot.Plot {
	received, delay := panel("seconds", "IP bytes received, MB"), panel("seconds", "a neighbour's extra delay, ms")
	received.Title.Text = "16 downloads share 100 kB/s"
	delay.Title.Text = "16 downloads share 1 MB/s, 80% of a link"
	for color, name := range []string{"x/time", "shaped", "unshaped"} {
		received.Legend.Add(name, line(received, rows.of("received", name), 2, 3, color))
		line(delay, rows.of("delay", name), 2, 3, color)
	}
	received.Y.Max *= 1.15 // leaves room for the legend
	return [][]*plot.Plot{{received, delay}}
}

// nice reads rows as wire does.
func nice(rows table) [][]*plot.Plot {
	rate, delay := panel("", "received, MB/s"), panel("seconds", "a neighbour's extra delay, ms")
	rate.Title.Text = "An upload under nice, and a cubic flow from 12 to 27 s, on a link of 2.5 MB/s"
	for color, name := range []string{"cubic", "nice"} {
		rate.Legend.Add(name, line(rate, rows.of("rate", name), 2, 3, color))
	}
	rate.Y.Max *= 1.3 // leaves room for the legend
	line(delay, rows.of("delay", "neighbour"), 2, 3, 2)
	return [][]*plot.Plot{{rate}, {delay}}
}

// of returns the rows that begin with a panel and a name.
func (t table) of(panel, name string) table {
	return slices.DeleteFunc(slices.Clone(t), func(r []string) bool { return r[0] != panel || r[1] != name })
}

func panel(x, y string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text, p.X.Min, p.Y.Min = x, y, 0, 0
	p.Legend.Top, p.Legend.Left = true, true
	p.Add(plotter.NewGrid())
	return p
}

// line draws column y against column x, in steps.
func line(p *plot.Plot, rows table, x, y, color int) *plotter.Line {
	l := &plotter.Line{StepStyle: plotter.PostStep, LineStyle: draw.LineStyle{Color: plotutil.DarkColors[color], Width: 1.5}}
	for _, row := range rows {
		l.XYs = append(l.XYs, plotter.XY{X: number(row[x]), Y: number(row[y])})
	}
	p.Add(l)
	return l
}

func number(s string) float64 {
	x, err := strconv.ParseFloat(s, 64)
	if err != nil {
		log.Fatal(err)
	}
	return x
}

func save(grid [][]*plot.Plot, path string) error {
	const pad = 10
	image := vgimg.New(9*vg.Inch, 5*vg.Inch)
	tiles := draw.Tiles{Rows: len(grid), Cols: len(grid[0]), PadX: pad, PadY: pad, PadTop: pad, PadRight: pad, PadLeft: pad, PadBottom: pad}
	for i, row := range plot.Align(grid, tiles, draw.New(image)) {
		for j, canvas := range row {
			if grid[i][j] != nil {
				grid[i][j].Draw(canvas)
			}
		}
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(f)
	return errors.Join(err, f.Close())
}
