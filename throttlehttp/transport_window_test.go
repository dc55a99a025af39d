package throttlehttp_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// These tests replace http.DefaultTransport, so none of them runs in parallel.

func downloader(base http.RoundTripper, read throttle.Limiter) *http.Client {
	limits := func(*http.Request) (_, _ throttle.Limiter) { return read, nil }
	return &http.Client{Transport: throttlehttp.NewTransport(base, limits)}
}

func fetch(t *testing.T, c *http.Client, size int) *http.Response {
	resp := testkit.Must(c.Get(fmt.Sprint("https://example.com/", size)))
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// readRate returns the bytes a second at which the next n bytes of resp come.
func readRate(resp *http.Response, n int64) float64 {
	return float64(n) / testkit.Timed(func() { testkit.Must(io.CopyN(io.Discard, resp.Body, n)) }).Seconds()
}

// firstSecond returns how many bytes reach the client's connection in the first second of a long response.
func (f *farServer) firstSecond(t *testing.T, c *http.Client) int64 {
	resp := fetch(t, c, 8*throttle.MB)
	if resp.ProtoMajor != 2 {
		t.Fatalf("the response came over %s", resp.Proto)
	}
	go func() { _, _ = io.Copy(io.Discard, resp.Body) }()
	time.Sleep(time.Second)
	t.Logf("%d bytes in the first second", f.arrived.Load())
	return f.arrived.Load()
}

func TestHTTP2DoesNotRunFarAheadOfALowLimit(t *testing.T) {
	testkit.Simulation(t)
	for _, rate := range []int64{20_000, 175_000, 200_000, 1_000_000} {
		testkit.Virtual(t, fmt.Sprint(rate), func(t *testing.T) {
			f := newFarServer(t, 2*time.Millisecond)
			got := f.firstSecond(t, downloader(nil, bucket.MustNew(throttle.Rate(rate))))
			testkit.Within(t, "bytes in the first second", got, rate, 3*rate)
		})
	}
}

func TestTheWindowDoesNotCapALimitOnALongPath(t *testing.T) {
	testkit.Simulation(t)
	for _, c := range []struct {
		rate      int64
		roundTrip time.Duration
	}{
		{170_000, 600 * time.Millisecond},
		{690_000, 600 * time.Millisecond},
		{10_000_000, 300 * time.Millisecond},
	} {
		testkit.Virtual(t, fmt.Sprint(c.rate), func(t *testing.T) {
			newFarServer(t, c.roundTrip)
			resp := fetch(t, downloader(nil, bucket.MustNew(throttle.Rate(c.rate))), int(2*c.rate))
			testkit.Near(t, "rate", readRate(resp, 2*c.rate), float64(c.rate), 0.03)
		})
	}
}

func TestARaisedLimitReachesTheNextResponseInFull(t *testing.T) {
	testkit.Simulation(t)
	synctest.Test(t, func(t *testing.T) {
		newFarServer(t, 100*time.Millisecond)
		lim := bucket.MustNew(throttle.KB)
		client := downloader(nil, lim)
		running := fetch(t, client, throttle.MB)
		testkit.OK(lim.SetRate(5 * throttle.MB))
		testkit.Near(t, "the running response", readRate(running, 500*throttle.KB), 16*throttle.KiB/0.1, 0.2)
		next := fetch(t, client, 7*throttle.MB)
		readRate(next, 2*throttle.MB) // what the bucket saved during the wait for the response
		testkit.Near(t, "the next response", readRate(next, 5*throttle.MB), 5e6, 0.06)
	})
}

func TestConnectionsAreSharedAndClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		body(fetch(t, &http.Client{}, 100))
		body(fetch(t, downloader(nil, nil), 100))
		body(fetch(t, downloader(nil, bucket.MustNew(3*throttle.MB)), 100))
		testkit.Within(t, "dials without a low limit", f.dials.Load(), 1, 1)
		for rate := range throttle.Rate(5) {
			body(fetch(t, downloader(nil, bucket.MustNew(200*throttle.KB+rate)), 100))
		}
		testkit.Within(t, "dials with five similar limits", f.dials.Load(), 2, 2)
		time.Sleep(time.Second)
		downloader(nil, nil).CloseIdleConnections()
		time.Sleep(time.Second)
		testkit.Within(t, "open connections", f.open.Load(), 0, 0)
	})
}

func TestAProgramsOwnTransportIsLeftAlone(t *testing.T) {
	low := func() throttle.Limiter { return bucket.MustNew(200 * throttle.KB) }
	testkit.Virtual(t, "a base that is given", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		testkit.Within(t, "bytes", f.firstSecond(t, downloader(http.DefaultTransport, low())), 4e6, 5e6)
	})
	testkit.Virtual(t, "a default that is wrapped", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		setDefaultTransport(t, roundTripper(f.transport.RoundTrip))
		testkit.Within(t, "bytes", f.firstSecond(t, downloader(nil, low())), 4e6, 5e6)
	})
	testkit.Virtual(t, "a default with a window", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		f.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 16 * throttle.KiB}
		testkit.Within(t, "bytes", f.firstSecond(t, downloader(nil, low())), 200e3, 240e3)
	})
	testkit.Virtual(t, "the default after a copy was used", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		f.transport.HTTP2 = &http.HTTP2Config{}
		body(fetch(t, downloader(nil, low()), 100))
		testkit.Within(t, "window", f.transport.HTTP2.MaxReceiveBufferPerStream, 0, 0)
	})
	testkit.Virtual(t, "a default without HTTP2", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		f.transport.ForceAttemptHTTP2 = false
		testkit.Within(t, "version", fetch(t, downloader(nil, low()), 0).ProtoMajor, 1, 1)
	})
	testkit.Virtual(t, "a default with its own HTTP2", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		f.transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{
			"h2": func(string, *tls.Conn) http.RoundTripper { return nil },
		}
		f.transport.RegisterProtocol("https", http.NewFileTransportFS(fstest.MapFS{"0": {}}))
		body(fetch(t, downloader(nil, low()), 0))
		testkit.Within(t, "dials", f.dials.Load(), 0, 0)
	})
	testkit.Virtual(t, "a default with another scheme", func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		f.transport.RegisterProtocol("file", http.NewFileTransportFS(fstest.MapFS{"a": {Data: []byte("abc")}}))
		testkit.Within(t, "length", len(body(testkit.Must(downloader(nil, low()).Get("file:///a")))), 3, 3)
	})
}

func TestADefaultThatHasHTTP2WithoutAskingKeepsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarServer(t, 2*time.Millisecond)
		zero := &http.Transport{}
		setDefaultTransport(t, zero)
		client := downloader(nil, bucket.MustNew(200*throttle.KB))
		zero.CloseIdleConnections() // sets up HTTP/2, as a first request would
		zero.DialContext, zero.TLSClientConfig.RootCAs = f.dial, f.transport.TLSClientConfig.RootCAs
		testkit.Within(t, "bytes", f.firstSecond(t, client), 200e3, 600e3)
	})
}
