// Loop is the least that a Go program can do to copy a file evenly: it sleeps, reads and writes 100 times a second. It
// takes the arguments that the benchmark gives to pv.
//
//	loop -qL RATE FILE...
package main

import (
	"errors"
	"io"
	"log"
	"os"
	"strconv"
	"time"
)

const interval = 10 * time.Millisecond

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: loop -qL RATE FILE...")
	}
	rate, err := strconv.Atoi(os.Args[2])
	check(err)
	buf, due := make([]byte, rate/int(time.Second/interval)), time.Now()
	for _, path := range os.Args[3:] {
		in, err := os.Open(path)
		check(err)
		for {
			n, err := in.Read(buf)
			if errors.Is(err, io.EOF) {
				break
			}
			check(err)
			due = due.Add(interval)
			time.Sleep(time.Until(due))
			_, err = os.Stdout.Write(buf[:n])
			check(err)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
