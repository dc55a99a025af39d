package interop

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

func httpUses() []use {
	uses := []use{{"http1/undeclared request trailer", requestTrailer}}
	for _, u := range []struct {
		name string
		run  func(httpTrial) cost
	}{
		{"FileServer", fileServer},
		{"ReverseProxy in a wrapped handler", func(t httpTrial) cost { return proxy(t, true) }},
		{"ReverseProxy over a wrapped transport", func(t httpTrial) cost { return proxy(t, false) }},
		{"middleware reads the pattern", outerPattern},
		{"middleware recovers from a panic", outerRecovery},
		{"TimeoutHandler outside", outerTimeout},
		{"undeclared response trailer", responseTrailer},
		{"MaxBytesHandler outside", outerMaxBytes},
		{"gzip response", func(t httpTrial) cost { return gzipResponse(t) }},
		{"gzip response that the caller asked for", func(t httpTrial) cost {
			return gzipResponse(t, field{"Accept-Encoding", "gzip"})
		}},
	} {
		uses = append(uses,
			use{"http1/" + u.name, func(t *trial) cost { return u.run(httpTrial{t, false}) }},
			use{"http2/" + u.name, func(t *trial) cost { return u.run(httpTrial{t, true}) }},
		)
	}
	return uses
}

func fileServer(t httpTrial) cost {
	path, modified := testkit.File(t, t.data), time.Unix(1e9, 0)
	testkit.OK(os.Chtimes(path, modified, modified))
	s := t.serve(t.handler(http.FileServer(http.Dir(filepath.Dir(path)))))
	defer s.Close()
	file, size := s.URL+"/"+filepath.Base(path), len(t.data)
	paid := t.get(s.Client(), file)
	paid += t.get(s.Client(), file, field{"Range", fmt.Sprintf("bytes=100-%d", size/2)})
	paid += t.get(s.Client(), file, field{"Range", fmt.Sprintf("bytes=%d-", size)})
	paid += t.get(s.Client(), file, field{"If-Modified-Since", modified.UTC().Format(http.TimeFormat)})
	paid += t.get(s.Client(), s.URL+"/missing")
	t.fetch(s.Client(), http.MethodHead, file, nil)
	return exactly(paid)
}

func proxy(t httpTrial, wrapHandler bool) cost {
	origin := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		w.Header().Set("Trailer", "Request")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
		w.Header().Set("Request", fmt.Sprint(r.Method, r.ContentLength, r.TransferEncoding, kind(err)))
	}))
	defer origin.Close()
	p := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(origin.URL)))
	p.Transport = origin.Client().Transport
	var h http.Handler = p
	if wrapHandler {
		h = t.handler(p)
	} else {
		p.Transport = t.transport(p.Transport)
	}
	s := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise answering closes the request's body, which races with the transport's last read of it.
		_ = http.NewResponseController(w).EnableFullDuplex()
		h.ServeHTTP(w, r)
	}))
	defer s.Close()
	t.fetch(s.Client(), http.MethodPost, s.URL, t.data[:len(t.data)/2])
	return exactly(len(t.data))
}

// sendData sets the type, which the server would otherwise guess from as much as has been written.
func (t httpTrial) sendData(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(t.data)
}

// outerPattern is how metrics middleware learns the route: from its own request, after the mux has run.
func outerPattern(t httpTrial) cost {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", t.sendData)
	inner, route := t.handler(mux), make(chan string, 1)
	s := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { route <- r.Pattern + ", id " + r.PathValue("id") }()
		inner.ServeHTTP(w, r)
	}))
	defer s.Close()
	paid := t.get(s.Client(), s.URL+"/items/7")
	t.note("route", <-route)
	return exactly(paid)
}

func outerRecovery(t httpTrial) cost {
	inner := t.handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		panic(fmt.Sprint("after ", n, " bytes"))
	}))
	s := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { http.Error(w, fmt.Sprint(recover()), http.StatusInternalServerError) }()
		inner.ServeHTTP(w, r)
	}))
	defer s.Close()
	t.fetch(s.Client(), http.MethodPost, s.URL, t.data)
	return exactly(len(t.data))
}

func outerTimeout(t httpTrial) cost {
	s := t.serve(http.TimeoutHandler(t.handler(http.HandlerFunc(t.sendData)), patience, "too slow"))
	defer s.Close()
	return exactly(t.get(s.Client(), s.URL))
}

func responseTrailer(t httpTrial) cost {
	s := t.serve(t.handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.sendData(w, r)
		w.Header().Set(http.TrailerPrefix+"Checksum", "7")
	})))
	defer s.Close()
	return exactly(t.get(s.Client(), s.URL))
}

// requestTrailer writes the request by hand, because Go's client declares its trailers.
func requestTrailer(t *trial) cost {
	server, trailer := httpTrial{trial: t}, make(chan string, 1)
	s := server.serve(server.handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(io.Discard, r.Body)
		trailer <- fmt.Sprintf("%v after %d bytes, %s", r.Trailer, n, kind(err))
	})))
	defer s.Close()
	c := manage(t, testkit.Must(net.Dial("tcp", s.Listener.Addr().String())))
	const head = "POST / HTTP/1.1\r\nHost: server.test\r\nTransfer-Encoding: chunked\r\n\r\n"
	testkit.Must(fmt.Fprintf(c, head+"%x\r\n%s\r\n0\r\nChecksum: 7\r\n\r\n", len(t.data), t.data))
	t.note("trailer", <-trailer)
	return exactly(len(t.data))
}

func outerMaxBytes(t httpTrial) cost {
	const allowed = 6000
	s := t.serve(http.MaxBytesHandler(t.handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(io.Discard, r.Body)
		var tooLarge *http.MaxBytesError
		w.Header().Set("Result", fmt.Sprint(n, errors.As(err, &tooLarge)))
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})), allowed))
	defer s.Close()
	t.fetch(s.Client(), http.MethodPost, s.URL, t.data[:allowed+1])
	return exactly(allowed)
}

// gzipResponse costs the compressed bytes, since those are what travels.
func gzipResponse(t httpTrial, fields ...field) cost {
	packed := gzipCodec.packed(slices.Concat(t.data, make([]byte, len(t.data))))
	s := t.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Accepted", r.Header.Get("Accept-Encoding"))
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", strconv.Itoa(len(packed)))
		_, _ = w.Write(packed)
	}))
	defer s.Close()
	t.get(&http.Client{Transport: t.transport(s.Client().Transport)}, s.URL, fields...)
	return exactly(len(packed))
}
