// Fileserver serves a directory at 100 MB/s in all and 10 MB/s for each client, shared fairly between clients. The
// counters of the total are at /debug/vars.
//
//	fileserver [-listen ADDR] [-total RATE] [-client RATE] DIR
package main

import (
	"expvar"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
)

func main() {
	totalRate, clientRate := throttle.Rate(100*throttle.MB), throttle.Rate(10*throttle.MB)
	addr := flag.String("listen", "127.0.0.1:8080", "the `address` to listen on")
	flag.Var(&totalRate, "total", "the `rate` of all clients together")
	flag.Var(&clientRate, "client", "the `rate` of one client address")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: fileserver [-listen ADDR] [-total RATE] [-client RATE] DIR")
	}
	ln, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving %s at http://%s", flag.Arg(0), ln.Addr())
	log.Fatal(serve(ln, flag.Arg(0), totalRate, clientRate))
}

func serve(ln net.Listener, dir string, totalRate, clientRate throttle.Rate) error {
	total, err := bucket.New(totalRate)
	if err != nil {
		return err
	}
	group := fair.New(total)
	buckets := fair.NewKeyed(func(string) (throttle.Limiter, error) { return bucket.New(clientRate) })
	shares := fair.NewKeyed(func(string) (throttle.Limiter, error) { return group.Share(1) })
	ln = throttle.NewListener(ln, func(c net.Conn) (read, write throttle.Limiter) {
		host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
		return nil, throttle.Chain(buckets.Get(host), shares.Get(host))
	})

	var vars expvar.Map
	vars.Set("total", expvar.Func(func() any { return total.Stats() }))

	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.HandleFunc("/debug/vars", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, vars.String())
	})
	// There is no WriteTimeout, because it would cover the whole of a slow download.
	return (&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}).Serve(ln)
}
