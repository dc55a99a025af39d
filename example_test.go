package throttle_test

import (
	"context"
	"expvar"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
)

func Example() {
	src, dst := strings.NewReader("ten mebibytes a second\n"), os.Stdout

	lim, err := bucket.New(10 * throttle.MiB) // bytes a second
	if err != nil {
		log.Fatal(err)
	}
	_, err = io.Copy(dst, throttle.NewReader(src, lim))

	fmt.Println(err)
	// Output:
	// ten mebibytes a second
	// <nil>
}

func ExampleChain() {
	client, _ := bucket.New(10 * throttle.MB)
	total, _ := bucket.New(100 * throttle.MB)
	err := throttle.WaitN(context.Background(), throttle.Chain(client, total), 5000)
	fmt.Println(client.Stats().Bytes, total.Stats().Bytes, err)
	// Output: 5000 5000 <nil>
}

func ExampleParseRate() {
	fmt.Println(throttle.ParseRate("100 Mbit/s"))
	_, err := throttle.ParseRate("10mb/s")
	fmt.Println(err)
	// Output:
	// 12.5MB/s <nil>
	// throttle: rate "10mb/s": bits or bytes? write 10MB/s or 10Mbit/s
}

func ExampleAdapt() {
	shared := rate.NewLimiter(throttle.MB, 10*throttle.KB)
	w := throttle.NewWriter(os.Stdout, throttle.Adapt(shared))

	_, _ = fmt.Fprintln(w, "through x/time")
	// Output: through x/time
}

func ExampleStats() {
	lim, _ := bucket.New(10 * throttle.MB)

	stats := expvar.Func(func() any { return lim.Stats() }) // pass it to expvar.Publish

	fmt.Println(stats)
	// Output: {"Bytes":0,"Refunded":0,"Waits":0,"WaitTime":0,"Waiting":0}
}

// counted adds up what one stream moves under a limiter that it shares.
type counted struct {
	throttle.Limiter
	bytes atomic.Int64
}

func (c *counted) Take(ctx context.Context, n int) (int, error) {
	granted, err := c.Limiter.Take(ctx, n)
	c.bytes.Add(int64(granted))
	return granted, err
}

func (c *counted) Unwrap() throttle.Limiter { return c.Limiter }

func (c *counted) Charge(n int) { c.Limiter.Charge(n); c.bytes.Add(int64(max(n, 0))) }
func (c *counted) Refund(n int) { c.Limiter.Refund(n); c.bytes.Add(-int64(max(n, 0))) }

func ExampleLimiter() {
	total, _ := bucket.New(10 * throttle.MB)
	mine := &counted{Limiter: total}
	_, err := io.Copy(io.Discard, throttle.NewReader(strings.NewReader("twelve bytes"), mine))
	fmt.Println(mine.bytes.Load(), err)
	// Output: 12 <nil>
}

func ExampleWithShaping() {
	ctx, down := context.Background(), bucket.MustNew(throttle.MB)
	limits := func(net.Conn) (read, write throttle.Limiter) { return down, nil }

	config := net.ListenConfig{Control: throttle.ShapingControl}
	ln, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ln = throttle.NewListener(ln, limits, throttle.WithShaping())
	go func() { _ = http.Serve(ln, http.NotFoundHandler()) }()

	dial := throttle.NewDialFunc(nil, limits, throttle.WithShaping())
	client := &http.Client{Transport: &http.Transport{DialContext: dial}}

	resp, err := client.Get("http://" + ln.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resp.Status, resp.Body.Close(), ln.Close())
	// Output: 404 Not Found <nil> <nil>
}
