// Backpressure reads a fast TCP source through a ThrottledReader, whose rate a controller steers, for a consumer that
// slows down and recovers. It prints a line for each batch.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/backpressure"
	"github.com/throttle/throttle/bucket"
)

const (
	interval = 200 * time.Millisecond
	phase    = 30 // intervals
)

// capacities are the consumer's speeds, phase by phase.
var capacities = []throttle.Rate{2 * throttle.MB, 500 * throttle.KB, 4 * throttle.MB}

func main() {
	if err := run(os.Stdout, interval); err != nil {
		log.Fatal(err)
	}
}

type batch struct {
	size int64
	made time.Time
}

func run(out io.Writer, interval time.Duration) error {
	source, err := dialSource()
	if err != nil {
		return err
	}
	lim, err := bucket.New(throttle.MB)
	if err != nil {
		return err
	}
	control, err := backpressure.NewController(lim, interval,
		backpressure.WithInitialRate(throttle.MB), backpressure.WithMinRate(50*throttle.KB))
	if err != nil {
		return err
	}
	in := throttle.NewReader(source, lim)
	defer func() { _ = in.Close() }()

	var backlog atomic.Int64
	batches := make(chan batch, phase*len(capacities))
	go receive(in, interval, &backlog, batches)

	table := "seconds  capacity kB/s  rate kB/s  delay ms  backlog kB\n"
	start := time.Now()
	for b := range batches {
		began := time.Now()
		capacity := capacities[min(int(began.Sub(start)/interval/phase), len(capacities)-1)]
		time.Sleep(time.Duration(b.size) * time.Second / time.Duration(capacity)) // the work
		delay := began.Sub(b.made)
		if err := control.Observe(backpressure.Batch{Size: b.size, Processing: time.Since(began), SchedulingDelay: delay}); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s%7.2f %14d %10d %9d %11d\n", table, time.Since(start).Seconds(),
			capacity/throttle.KB, lim.Rate()/throttle.KB, delay.Milliseconds(), backlog.Add(-b.size)/throttle.KB); err != nil {
			return err
		}
		table = ""
	}
	return nil
}

// receive makes a batch of each interval's bytes, until batches has had as many as it can hold.
func receive(in io.Reader, interval time.Duration, backlog *atomic.Int64, batches chan<- batch) {
	defer close(batches)
	buf, due := make([]byte, 64*throttle.KiB), time.Now()
	for range cap(batches) {
		var size int64
		due = due.Add(interval)
		for time.Now().Before(due) {
			n, err := in.Read(buf)
			if err != nil {
				log.Print(err)
				return
			}
			size += int64(n)
			backlog.Add(int64(n))
		}
		batches <- batch{size, time.Now()}
	}
}

// dialSource returns a loopback connection that sends as fast as it is read.
func dialSource() (net.Conn, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		c, err := ln.Accept()
		_ = ln.Close()
		buf := make([]byte, 64*throttle.KiB)
		for err == nil {
			_, err = c.Write(buf)
		}
	}()
	return net.Dial("tcp", ln.Addr().String())
}
