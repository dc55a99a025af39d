package soak_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// startServers returns an HTTP/1.1 and an HTTP/2 server. Each sends the number of bytes that is asked for, with no
// Content-Length, and cuts some responses by a deadline.
func (w *world) startServers() []*httptest.Server {
	number := func(r *http.Request, name string) int { return testkit.Must(strconv.Atoi(r.FormValue(name))) }
	handler := throttlehttp.NewHandler(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		n, _ := out.Write(w.data[:number(r, "size")])
		w.sent.Add(int64(n))
	}), func(r *http.Request) (read, write throttle.Limiter) {
		return nil, w.limiter(rand.New(rand.NewPCG(4, uint64(number(r, "size")))))
	})
	timed := http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Duration(number(r, "ms"))*time.Millisecond)
		defer cancel()
		handler.ServeHTTP(out, r.WithContext(ctx))
	})
	second := httptest.NewUnstartedServer(timed)
	second.EnableHTTP2 = true
	second.StartTLS()
	return []*httptest.Server{httptest.NewServer(timed), second}
}

// download checks that a response is either whole or a visible failure.
func (w *world) download(r *rand.Rand) {
	server, size := w.servers[r.IntN(len(w.servers))], r.IntN(100_000)
	response, err := server.Client().Get(fmt.Sprintf("%s?size=%d&ms=%d", server.URL, size, r.IntN(20_000)))
	if err != nil {
		w.cutResponses.Add(1)
		return
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	switch {
	case !bytes.HasPrefix(w.data[:size], body):
		w.Errorf("the first %d bytes of a response differ", len(body))
	case err != nil:
		w.cutResponses.Add(1)
	case len(body) < size:
		w.Errorf("%s: %d bytes of %d looked whole, with the status %s", response.Proto, len(body), size, response.Status)
	default:
		w.wholeResponses.Add(1)
	}
}
