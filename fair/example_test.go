package fair_test

import (
	"context"
	"fmt"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
)

// While both are busy, queries get three quarters of the link. Otherwise either can have it all.
func ExampleGroup() {
	link, _ := bucket.New(100 * throttle.MB)
	group := fair.New(link)
	queries, _ := group.Share(3)
	backups, _ := group.Share(1)

	ctx := context.Background()
	fmt.Println(throttle.WaitN(ctx, queries, 3000), throttle.WaitN(ctx, backups, 1000))
	// Output: <nil> <nil>
}

func ExampleKeyed() {
	users := fair.NewKeyed(func(name string) (throttle.Limiter, error) {
		fmt.Println("a limiter for", name)
		return bucket.New(10 * throttle.MB)
	})
	fmt.Println(users.Get("backup") == users.Get("backup"))
	// Output:
	// a limiter for backup
	// true
}

// bucketIn returns the bucket that lim is or wraps. Any other limiter gives nil, on which SetRate is an error.
func bucketIn(lim throttle.Limiter) *bucket.Limiter {
	switch lim := lim.(type) {
	case *bucket.Limiter:
		return lim
	case interface{ Unwrap() throttle.Limiter }:
		return bucketIn(lim.Unwrap())
	}
	return nil
}

// audited stands for a wrapper of your own.
type audited struct{ throttle.Limiter }

func (a audited) Unwrap() throttle.Limiter { return a.Limiter }

// A server changes one client's rate, and reads every client's counters, while their streams are open.
func ExampleKeyed_Lookup() {
	buckets := fair.NewKeyed(func(string) (throttle.Limiter, error) {
		return audited{bucket.MustNew(10 * throttle.MB)}, nil
	})
	_ = throttle.WaitN(context.Background(), buckets.Get("192.0.2.7"), 3000)

	if lim, ok := buckets.Lookup("192.0.2.7"); ok {
		fmt.Println(bucketIn(lim).SetRate(throttle.MB))
	}
	for host, lim := range buckets.All() {
		own := bucketIn(lim)
		fmt.Println(host, own.Rate(), own.Stats().Bytes)
	}
	// Output:
	// <nil>
	// 192.0.2.7 1MB/s 3000
}
