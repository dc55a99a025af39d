package throttle_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/throttlehttp"
)

func Example_wrappers() {
	src, dst := strings.NewReader("limited three times\n"), os.Stdout
	conn, peer := net.Pipe()

	lim := bucket.MustNew(10 * throttle.MiB) // bytes a second, for all that share it

	r := throttle.NewReader(src, lim)
	w := throttle.NewWriter(dst, lim)
	c := throttle.NewConn(conn, nil, lim) // a limiter for reads, and one for writes

	go func() { _, _ = io.Copy(c, r); _ = c.Close() }()
	_, err := io.Copy(w, peer)
	fmt.Println(lim.Stats().Bytes, err)
	// Output:
	// limited three times
	// 60 <nil>
}

func Example_copyAFile() {
	src, err := os.Open("LICENSE")
	if err != nil {
		log.Fatal(err)
	}
	dst, err := os.CreateTemp("", "copy")
	if err != nil {
		log.Fatal(err)
	}

	w := throttle.NewWriter(dst, bucket.MustNew(20*throttle.MB), throttle.WithShaping())
	_, err = io.Copy(w, src)

	fmt.Println(cmp.Or(err, src.Close(), w.Close(), os.Remove(dst.Name())))
	// Output: <nil>
}

func Example_otherWork() {
	lim := bucket.MustNew(10*throttle.MiB, bucket.WithBurstTime(time.Second))

	for _, file := range []string{"one\n", "two\n"} {
		if _, err := io.Copy(os.Stdout, throttle.NewReader(strings.NewReader(file), lim)); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// one
	// two
}

func Example_httpClient() {
	server := httptest.NewServer(http.NotFoundHandler())

	down, up := bucket.MustNew(5*throttle.MB), bucket.MustNew(throttle.MB)
	client := &http.Client{Transport: throttlehttp.NewTransport(nil, func(*http.Request) (read, write throttle.Limiter) {
		return down, up
	})}

	response, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	fmt.Println(cmp.Or(err, response.Body.Close()))
	server.Close()
	// Output:
	// 404 page not found
	// <nil>
}

func Example_eachUser() {
	handler := http.NotFoundHandler()

	users := fair.NewKeyed(func(string) (throttle.Limiter, error) { return bucket.New(10 * throttle.MB) })
	handler = throttlehttp.NewHandler(handler, func(r *http.Request) (read, write throttle.Limiter) {
		user, _, _ := r.BasicAuth()
		return nil, users.Get(user)
	})

	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.SetBasicAuth("backup", "")
	handler.ServeHTTP(httptest.NewRecorder(), request)
	for user, lim := range users.All() {
		fmt.Println(user, lim.(*bucket.Limiter).Stats().Bytes)
	}
	// Output: backup 19
}

func Example_configure() {
	var cfg struct{ Upload throttle.Rate }
	if err := json.Unmarshal([]byte(`{"upload": "100 Mbit/s"}`), &cfg); err != nil {
		log.Fatal(err)
	}
	lim := bucket.MustNew(cmp.Or(cfg.Upload, throttle.Unlimited)) // no limit if it is left out
	fmt.Println(lim.Rate())

	err := lim.SetRate(2 * throttle.MB) // also for calls that are waiting
	lim.Pause()
	lim.Resume()

	fmt.Println(lim.Rate(), err)
	// Output:
	// 12.5MB/s
	// 2MB/s <nil>
}
