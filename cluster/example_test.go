package cluster_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/cluster"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/throttlehttp"
)

func Example() {
	dst, src := os.Stdout, os.Stdin

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	lim, err := cluster.New(client, "uplink", 100*throttle.MB,
		cluster.WithFallback(5*throttle.MB),
		cluster.WithReport(func(s cluster.Status) { log.Printf("uplink: %+v", s) }))
	if err != nil {
		log.Fatal(err)
	}
	_, err = io.Copy(throttle.NewWriter(dst, lim), src)
	_ = lim.Leave(context.Background()) // the others get its share at once

	log.Print(err)
}

func Example_perUser() {
	handler := http.FileServer(http.Dir("."))

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	users := fair.NewKeyed(func(user string) (throttle.Limiter, error) {
		return cluster.New(client, "download:"+user, 5*throttle.MB)
	})
	handler = throttlehttp.NewHandler(handler, func(r *http.Request) (read, write throttle.Limiter) {
		user, _, _ := r.BasicAuth()
		return nil, users.Get(user)
	})

	log.Print(http.ListenAndServe("localhost:8080", handler))
}
