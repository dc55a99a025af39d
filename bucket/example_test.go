package bucket_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
)

func ExampleLimiter_SetRate() {
	lim, err := bucket.New(1) // a megabyte would take twelve days
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if err := lim.SetRate(throttle.GB); err != nil {
			log.Fatal(err)
		}
	}()
	fmt.Println(throttle.NewWriter(io.Discard, lim).Write(make([]byte, throttle.MB)))
	// Output: 1000000 <nil>
}

// A rate that the config leaves out is zero, which cmp.Or turns into no limit.
func ExampleMustNew() {
	file := []byte(`{"upload": "8 Mbit/s"}`)

	var cfg struct{ Upload, Download throttle.Rate }
	if err := json.Unmarshal(file, &cfg); err != nil {
		log.Fatal(err)
	}
	up := bucket.MustNew(cmp.Or(cfg.Upload, throttle.Unlimited))
	down := bucket.MustNew(cmp.Or(cfg.Download, throttle.Unlimited))

	fmt.Println(up.Rate(), down.Rate())
	// Output: 1MB/s unlimited
}

func ExampleLimiter_TryTake() {
	requests := bucket.MustNew(1, bucket.WithBurst(2)) // one a second, and two at once
	for range 3 {
		ok, wait := requests.TryTake(1)
		fmt.Println(ok, wait > 0)
	}
	// Output:
	// true false
	// true false
	// false true
}
