package backpressure_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/throttle/throttle/backpressure"
)

func ExampleReceiver() {
	ctx := context.Background()
	save := func(_ context.Context, lines []string) error {
		fmt.Println(lines)
		return nil
	}

	r, err := backpressure.NewReceiver(time.Minute, nil, save, backpressure.WithInitialRate(1000))
	if err != nil {
		log.Fatal(err)
	}
	for _, line := range []string{"one", "two", "three"} {
		if err := r.Store(ctx, line); err != nil {
			break
		}
	}
	unprocessed, err := r.Close(ctx)

	fmt.Println(unprocessed, err)
	// Output:
	// [one two three]
	// [] <nil>
}

// A failed batch stops the receiver, so retry inside the consumer. The time that this takes lowers the rate.
func ExampleReceiver_retry() {
	failures := 2
	save := func(_ context.Context, lines []string) error {
		if failures > 0 {
			failures--
			return errors.New("the database is busy")
		}
		fmt.Println("saved", lines)
		return nil
	}

	retrying := func(ctx context.Context, lines []string) error {
		for wait := 10 * time.Millisecond; ; wait *= 2 {
			err := save(ctx, lines)
			if err == nil || wait > time.Minute {
				return err
			}
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return err
			}
		}
	}

	r, err := backpressure.NewReceiver(time.Second, nil, retrying, backpressure.WithMaxInterval(10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	_ = r.Store(context.Background(), "one") // Close returns any failure
	fmt.Println(r.Close(context.Background()))
	// Output:
	// saved [one]
	// [] <nil>
}
