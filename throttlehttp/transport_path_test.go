package throttlehttp_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// A farServer is a real HTTP/2 server behind a path in memory, which has a round-trip time and no limit of its own.
type farServer struct {
	roundTrip time.Duration
	accepted  chan net.Conn
	closing   sync.Once

	transport            *http.Transport
	dials, open, arrived atomic.Int64
}

// newFarServer starts a server that answers /N with N bytes, and makes its transport http.DefaultTransport.
func newFarServer(t *testing.T, roundTrip time.Duration) *farServer {
	// Go 1.25's HTTP/2 server keeps its channels in one sync.Pool, and a channel must not enter or leave a bubble.
	// A pool is empty after two collections.
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	t.Cleanup(emptyPools)
	f := &farServer{roundTrip: roundTrip, accepted: make(chan net.Conn)}
	s := &httptest.Server{Listener: f, EnableHTTP2: true, Config: &http.Server{Handler: http.HandlerFunc(sendZeros)}}
	s.StartTLS()
	roots := s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	f.transport = &http.Transport{
		DialContext: f.dial, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
	}
	setDefaultTransport(t, f.transport)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
		time.Sleep(time.Minute) // for what is still on the path
	})
	return f
}

func setDefaultTransport(t *testing.T, to http.RoundTripper) {
	old := http.DefaultTransport
	http.DefaultTransport = to
	t.Cleanup(func() { http.DefaultTransport = old })
}

func sendZeros(w http.ResponseWriter, r *http.Request) {
	_, _ = io.CopyN(w, testkit.Zeros{}, int64(testkit.Must(strconv.Atoi(r.URL.Path[1:]))))
}

func (f *farServer) Addr() net.Addr { return &net.TCPAddr{} }
func (f *farServer) Close() error   { f.closing.Do(func() { close(f.accepted) }); return nil }

func (f *farServer) Accept() (net.Conn, error) {
	if c, ok := <-f.accepted; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (f *farServer) dial(context.Context, string, string) (net.Conn, error) {
	client, near := net.Pipe()
	server, far := net.Pipe()
	f.dials.Add(1)
	f.open.Add(1)
	go func() { f.carry(far, near, new(atomic.Int64)); f.open.Add(-1) }()
	go f.carry(near, far, &f.arrived)
	f.accepted <- server
	return client, nil
}

// carry delivers what src sends to dst half a round trip later, and counts it.
func (f *farServer) carry(dst, src net.Conn, count *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		defer close(inFlight)
		for buf := make([]byte, 32<<10); ; {
			n, err := src.Read(buf)
			if err != nil {
				return
			}
			inFlight <- packet{append([]byte(nil), buf[:n]...), time.Now().Add(f.roundTrip / 2)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		n, _ := dst.Write(p.data)
		count.Add(int64(n))
	}
	_ = dst.Close()
}
