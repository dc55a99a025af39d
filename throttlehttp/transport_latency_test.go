package throttlehttp_test

import (
	"io"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/throttlehttp"
)

// A slowServer takes a request, and answers after a delay with a body of the given size.
type slowServer struct {
	delay time.Duration
	size  int64
}

func (s *slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		testkit.Must(io.Copy(io.Discard, req.Body))
	}
	if trace := httptrace.ContextClientTrace(req.Context()); trace != nil {
		trace.WroteRequest(httptrace.WroteRequestInfo{})
	}
	time.Sleep(s.delay)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(io.LimitReader(testkit.Zeros{}, s.size))}, nil
}

func exchange(c *http.Client, upload int64) {
	resp := testkit.Must(c.Post("http://example.com", "", io.LimitReader(testkit.Zeros{}, upload)))
	testkit.Must(io.Copy(io.Discard, resp.Body))
	testkit.OK(resp.Body.Close())
}

func slowClient(s *slowServer, read, write throttle.Limiter) *http.Client {
	return &http.Client{Transport: throttlehttp.NewTransport(s, func(*http.Request) (_, _ throttle.Limiter) { return read, write })}
}

func TestRequestsToAFarServerGetTheRate(t *testing.T) {
	testkit.Simulation(t)
	for name, c := range map[string]struct{ up, down int64 }{
		"downloads": {0, 300_000}, "uploads": {300_000, 0}, "uploads of more than a second": {1_500_000, 0},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			client := slowClient(&slowServer{200 * time.Millisecond, c.down}, bucket.MustNew(throttle.MB), bucket.MustNew(throttle.MB))
			took := testkit.Timed(func() {
				for range 50 {
					exchange(client, c.up)
				}
			})
			testkit.Near(t, "rate", float64(50*(c.up+c.down))/took.Seconds(), throttle.MB, 0.03)
		})
	}
}

func TestAStallOrALongPollEarnsOnlyTheBurst(t *testing.T) {
	for name, delays := range map[string][]time.Duration{
		"a stall":     {20 * time.Millisecond, 900 * time.Millisecond},
		"a long poll": {30 * time.Second, 30 * time.Second},
	} {
		testkit.Virtual(t, name, func(t *testing.T) {
			lim, server := bucket.MustNew(throttle.MB), new(slowServer)
			client := slowClient(server, lim, lim)
			for _, server.delay = range delays {
				exchange(client, 1)
			}
			testkit.Near(t, "bytes at once", testkit.Must(lim.Take(t.Context(), throttle.GB)), 50_000, 0)
		})
	}
}
