//go:build linux

package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
)

func copyToFile(rate throttle.Rate) func(contender) []figure {
	return func(c contender) []figure {
		const length = 4 * second
		file := createOnDisk(*diskDir)
		source, dirty := dirtyGauge(file)
		w, size := c.newLimit(rate).writer(file), bytesIn(length, rate)
		took := make(chan time.Duration)
		go func() {
			took <- testkit.Timed(func() { testkit.Must(io.CopyN(w, testkit.Zeros{}, int64(size))) })
		}()
		var most float64
		for tick := time.Tick(10 * ms); ; {
			select {
			case <-tick:
				most = max(most, dirty())
			case d := <-took:
				testkit.OK(file.Close())
				return []figure{
					{fmt.Sprintf("most dirty in %v, as time at the rate (%s)", length, source), secondsOf(most, rate)},
					{"reached", percent(size / bytesIn(d, rate))},
				}
			}
		}
	}
}

// createOnDisk returns a file without a name, so that an interrupted run leaves nothing.
func createOnDisk(dir string) *os.File {
	file, err := os.CreateTemp(dir, "wire")
	if err != nil {
		log.Fatal(err)
	}
	testkit.OK(os.Remove(file.Name()))
	var fs unix.Statfs_t
	testkit.OK(unix.Fstatfs(int(file.Fd()), &fs))
	if fs.Type == unix.TMPFS_MAGIC {
		log.Fatalf("%s is in memory: give -dir a directory on a disk", dir)
	}
	return file
}

// dirtyGauge counts the dirty bytes of the file, or without cachestat(2) the growth of those of the whole machine.
func dirtyGauge(file *os.File) (source string, dirty func() float64) {
	fd := uint(file.Fd())
	var stat unix.Cachestat_t
	read := func() error { return unix.Cachestat(fd, new(unix.CachestatRange), &stat, 0) }
	if read() != nil {
		before := machineDirty()
		return "meminfo", func() float64 { return machineDirty() - before }
	}
	return "cachestat", func() float64 {
		testkit.OK(read())
		return float64(stat.Dirty) * float64(os.Getpagesize())
	}
}

func machineDirty() float64 {
	_, rest, _ := strings.Cut(string(testkit.Must(os.ReadFile("/proc/meminfo"))), "\nDirty:")
	var kiB float64
	testkit.Must(fmt.Sscan(rest, &kiB))
	return kiB * throttle.KiB
}
