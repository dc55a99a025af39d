package throttlehttp

import (
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/facts"
)

// timedRoundTrip is base.RoundTrip, with the wait for the response counted as the fixed cost of its bodies. Otherwise
// the limiters would take that time for idle, and a job of many small requests would lose much of its rate.
func (t *transport) timedRoundTrip(base http.RoundTripper, req *http.Request, read, write throttle.Limiter) (*http.Response, error) {
	start := time.Now()
	var sending atomic.Int64
	uploads := write != nil && hasBody(req.Body)
	if uploads {
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			WroteRequest: func(httptrace.WroteRequestInfo) { sending.Store(int64(time.Since(start))) },
		}))
	}
	resp, err := base.RoundTrip(req)
	wait := time.Since(start) - time.Duration(sending.Load())
	if err != nil || !t.latency.Observe(wait) {
		return resp, err
	}
	if uploads {
		facts.Of(write).RestoreOverflow(wait)
	}
	if hasBody(resp.Body) {
		facts.Of(read).RestoreOverflow(wait)
	}
	return resp, nil
}
