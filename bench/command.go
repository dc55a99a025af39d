package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

// command measures the built command beside pv, and as a proxy.
func command() {
	dir, path := testkit.Must(os.MkdirTemp("", "throttle-bench")), bigFile()
	defer func() { testkit.OK(os.RemoveAll(dir)); testkit.OK(os.Remove(path)) }()
	binary := filepath.Join(dir, "throttle")
	testkit.OK(exec.Command("go", "-C", "..", "build", "-o", binary, "./cmd/throttle").Run())
	loop := filepath.Join(dir, "a bare Go loop")
	testkit.OK(exec.Command("go", "build", "-o", loop, "./loop").Run())

	header("File to pipe for 2 s", "Rate error", "Peak 100 ms", "CPU s/GB", "Memory")
	for _, rate := range []int64{throttle.MB, 500 * throttle.MB} {
		files := []string{path, path}
		if rate == throttle.MB {
			files = []string{filepath.Join(dir, "small")}
			testkit.OK(os.WriteFile(files[0], make([]byte, 2*rate), 0o600))
		}
		programs := []string{binary, "pv", "pv -C", loop}
		for i, f := range medians(5, programs, func(program string) []float64 { return pipe(program, rate, files) }) {
			fmt.Printf("| %s at %v | %+.2f%% | %.2f× | %.3f | %.1f MB |\n", filepath.Base(programs[i]), throttle.Rate(rate), f[0], f[1], f[2], f[3])
		}
	}

	lineMode(binary, dir)

	header("The proxy at 100 MB/s", "Rate error", "Jain index", "Memory")
	f := medians(3, []int{1000}, func(n int) []float64 { return proxy(binary, n) })[0]
	fmt.Printf("| 1000 connections | %+.2f%% | %.3f | %.0f MB |\n", f[0], f[1], f[2])
}

// lineMode measures -l on lines of 100 bytes.
func lineMode(binary, dir string) {
	header("Lines of 100 B, file to pipe", "Lines a second", "CPU s")
	line := append(bytes.Repeat([]byte{'x'}, 99), '\n')
	for _, c := range []struct{ rate, lines int }{{100, 300}, {100_000, 300_000}, {0, 5_000_000}} {
		path := filepath.Join(dir, "lines")
		testkit.OK(os.WriteFile(path, bytes.Repeat(line, c.lines), 0o600))
		programs := []string{binary, "pv"}
		for i, f := range medians(3, programs, func(program string) []float64 {
			cmd := exec.Command(program, "-qlL", fmt.Sprint(c.rate), path)
			out := testkit.Must(cmd.StdoutPipe())
			took := testkit.Timed(func() {
				testkit.OK(cmd.Start())
				for buf, err := make([]byte, throttle.MiB), error(nil); err == nil; {
					_, err = out.Read(buf)
				}
			})
			testkit.OK(cmd.Wait())
			return []float64{float64(c.lines) / took.Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()}
		}) {
			fmt.Printf("| %s -l -L %d | %.1f | %.3f |\n", filepath.Base(programs[i]), c.rate, f[0], f[1])
		}
	}
}

// pipe times a program from its start to the end of its output.
func pipe(program string, rate int64, files []string) []float64 {
	flags := "-qL"
	if program == "pv -C" { // without splice, so that it gives what cat would, as the command does
		program, flags = "pv", "-CqL"
	}
	cmd := exec.Command(program, append([]string{flags, fmt.Sprint(rate)}, files...)...)
	out, buf := testkit.Must(cmd.StdoutPipe()), make([]byte, throttle.MiB)
	var m testkit.Meter
	var memory float64
	testkit.OK(cmd.Start())
	took := testkit.Timed(func() {
		for n, err := out.Read(buf); err == nil; n, err = out.Read(buf) {
			if m.Add(n); memory == 0 && m.Total() > rate*3/2 {
				memory = peakMemory(cmd)
			}
		}
	})
	testkit.OK(cmd.Wait())
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	total := float64(m.Total())
	return []float64{offBy(total, took, rate), peak(&m, rate), cpu.Seconds() / total * throttle.GB, memory}
}

// peakMemory returns the megabytes that a running program has had resident at most.
func peakMemory(cmd *exec.Cmd) float64 {
	status := testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))
	kiB := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]
	return testkit.Must(strconv.ParseFloat(string(kiB), 64)) * throttle.KiB / throttle.MB
}

func proxy(binary string, connections int) []float64 {
	const rate = 100 * throttle.MB
	ln := listen()
	defer func() { testkit.OK(ln.Close()) }()
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			testkit.OK(c.(*net.TCPConn).SetWriteBuffer(64 * throttle.KiB)) // or the kernel would hold gigabytes
			go func(c net.Conn) {
				_, _ = io.CopyN(c, testkit.Zeros{}, 10*throttle.MB)
				_ = c.Close()
			}(c)
		}
	}()
	cmd := exec.Command(binary, "proxy", "--listen", "0", "--to", ln.Addr().String(), "-L", fmt.Sprint(rate))
	lines := bufio.NewScanner(testkit.Must(cmd.StderrPipe()))
	testkit.OK(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var addr string
	for addr == "" && lines.Scan() {
		_, _ = fmt.Sscanf(lines.Text(), "%s listening on %s", new(string), &addr) // after the time
	}
	tallies := make([]tally, connections)
	for i := range tallies {
		c := testkit.Must(net.Dial("tcp", addr))
		defer func() { testkit.OK(c.Close()) }()
		tallies[i].over = new(atomic.Bool)
		go func() { _, _ = io.Copy(&tallies[i], c) }()
	}
	time.Sleep(time.Second)
	f := observe(tallies, rate)
	return []float64{f[crowdError], f[crowdJain], peakMemory(cmd)}
}
