package nice_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/nice"
)

func Example() {
	up, err := nice.New(10 * throttle.MB) // the ceiling
	if err != nil {
		log.Fatal(err)
	}
	dial := throttle.NewDialFunc(nil, func(c net.Conn) (read, write throttle.Limiter) {
		if err := up.WatchWrites(c); err != nil {
			log.Print(err) // the limiter cannot see this connection's delay
		}
		return nil, up
	}, throttle.WithShaping())
	client := &http.Client{Transport: &http.Transport{DialContext: dial}}

	client.CloseIdleConnections()
	fmt.Println(up.Rate())
	// Output: 10MB/s
}

func ExampleLimiter_Observe() {
	lim, err := nice.New(throttle.Unlimited, nice.WithFloor(20*throttle.KB))
	if err != nil {
		log.Fatal(err)
	}
	ping := func(context.Context) time.Duration { return 20 * time.Millisecond } // the program's own
	lim.Observe(ping(context.Background()))
	fmt.Println(lim.Rate())
	// Output: 72kB/s
}
