package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/google/go-cmp/cmp"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/streamtest"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
	"github.com/throttle/throttle/period"
)

// A layout returns a function that gives each new stream its limiter, under a total of r.
type layout func(t *testing.T, r throttle.Rate) func() throttle.Limiter

func same(lim throttle.Limiter) func() throttle.Limiter {
	return func() throttle.Limiter { return lim }
}

var layouts = map[string]layout{
	"a bucket": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter { return same(newBucket(r)) },
	"a chain each": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		total := newBucket(r)
		return func() throttle.Limiter { return throttle.Chain(newBucket(2*r), total) }
	},
	"a chain of equal rates": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		return same(throttle.Chain(newBucket(r), share(fair.New(newBucket(r))), newBucket(r)))
	},
	"one share": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		return same(share(fair.New(newBucket(r))))
	},
	"a share each": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		group := fair.New(newBucket(r))
		return func() throttle.Limiter { return share(group) }
	},
	"a wrapper": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter { return same(&wrapped{newBucket(r)}) },
	"a file of local": func(t *testing.T, r throttle.Rate) func() throttle.Limiter {
		lim := testkit.Must(local.Open(filepath.Join(t.TempDir(), "share"), r))
		t.Cleanup(func() { testkit.OK(lim.Close()) })
		return same(lim)
	},
	"a short period": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
		return same(testkit.Must(period.New(r, period.WithPeriod(10*time.Millisecond))))
	},
}

func TestHeadersAddLittleUnderAnyLimiter(t *testing.T) {
	testkit.Simulation(t)
	const header = 29 // of a TLS record
	all := map[string]layout{
		"x/time": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
			return same(throttle.Adapt(rate.NewLimiter(rate.Limit(r), 100)))
		},
		"a user's limiter": func(_ *testing.T, r throttle.Rate) func() throttle.Limiter {
			return same(struct{ throttle.Limiter }{newBucket(r)})
		},
	}
	maps.Copy(all, layouts)
	for name, layout := range all {
		for _, way := range []string{"Write", "Read", "ReadAt", "a copy to it", "a copy to its wrapper"} {
			tr := transfers[way]
			for _, c := range []struct{ rate, streams int }{{900, 1}, {7000, 5}} {
				testkit.Virtual(t, fmt.Sprint(name, "/", way, "/", c), func(t *testing.T) {
					next := layout(t, throttle.Rate(c.rate))
					for range c.streams - 1 {
						tr.start(t, next(), roundTrip(0), 32*throttle.KiB)
					}
					s := tr.start(t, next(), roundTrip(0), 32*throttle.KiB)
					time.Sleep(time.Second)
					total, _ := s.during(10 * time.Second)
					testkit.Near(t, "bytes", total, 10*c.rate/c.streams, 0.15)
					s.change(func() { testkit.Within(t, "overhead", header*float64(len(s.sizes))/float64(total), 0, 0.06) })
				})
			}
		}
	}
}

func TestStreamsNeverGatherToSendTogether(t *testing.T) {
	testkit.Simulation(t)
	for name, layout := range layouts {
		testkit.Virtual(t, name, func(t *testing.T) {
			var sink testkit.Meter
			next := layout(t, 10*throttle.KB)
			for range 100 {
				w := throttle.NewWriter(&sink, next(), throttle.WithContext(t.Context()))
				go func() { _, _ = io.Copy(w, untouched{}) }()
			}
			time.Sleep(20 * time.Second)
			testkit.Near(t, "bytes", sink.Total(), 200_000, 0.02)
			testkit.Within(t, "the busiest 100 ms", sink.Peak(100*time.Millisecond), 1000, 1000+3*512)
		})
	}
}

// An addressed stream has the addresses of TCP, and is no net.Conn.
type addressed struct{ *store }

func (addressed) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func TestAStreamWithATCPAddressGetsWholeSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{cost: roundTrip(0)}
		testkit.Must(throttle.NewWriter(addressed{s}, newBucket(throttle.KiB)).Write(scratch[:4096]))
		testkit.Must(throttle.NewWriter(addressed{s}, newBucket(10*throttle.KiB)).Write(scratch[:2*1448]))
		if diff := cmp.Diff([]int{1024, 1024, 1024, 1024, 1448, 1448}, s.sizes); diff != "" {
			t.Error(diff)
		}
	})
}

func TestSavedBytesLeaveInCallsOfAnOrdinarySize(t *testing.T) {
	for _, way := range []string{"Write", "Read"} {
		testkit.Virtual(t, way, func(t *testing.T) {
			s := &store{cost: roundTrip(0)}
			step := transfers[way](s, newBucket(42, bucket.WithBurst(512*throttle.KiB)))
			took := testkit.Timed(func() {
				for left := int64(100 * throttle.KiB); left > 0; {
					left -= testkit.Must(step(scratch[:left]))
				}
			})
			testkit.Near(t, "time", took, 0, 0)
			testkit.Within(t, "the smallest call", slices.Min(s.sizes), throttle.KiB, 100*throttle.KiB)
		})
	}
}

// A counted limiter counts the calls of Take.
type counted struct {
	wrapped
	takes atomic.Int64
}

func (c *counted) Take(ctx context.Context, n int) (int, error) {
	c.takes.Add(1)
	return c.Limiter.Take(ctx, n)
}

func TestALimiterThatRepeatsInAChainIsPaidEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sink testkit.Meter
		b := newBucket(10)
		last := &counted{wrapped: wrapped{b}}
		for _, lim := range []throttle.Limiter{throttle.Chain(b, b, b, b), throttle.Chain(b, b, b, last)} {
			before := sink.Total()
			_, _ = io.Copy(throttle.NewWriter(&sink, lim, throttle.WithContext(testkit.For(t, 400*time.Second))), untouched{})
			testkit.Near(t, "bytes", sink.Total()-before, 1000, 0.02)
		}
		testkit.Within(t, "calls of Take", last.takes.Load(), 1, 1000)
	})
}

func TestSeekReopensAReaderWhoseSourceHasNoClose(t *testing.T) {
	data := testkit.Data(1000)
	r := throttle.NewReadSeeker(bytes.NewReader(data), newBucket(throttle.GB))
	var attempts atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); attempts.Add(1) == 1 || err != nil || !bytes.Equal(body, data) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		closed := make(chan struct{})
		testkit.Must(r.Seek(0, io.SeekStart))
		body := notifying{r, sync.OnceFunc(func() { close(closed) })}
		resp := testkit.Must(server.Client().Do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPut, server.URL, body))))
		testkit.OK(resp.Body.Close())
		testkit.Near(t, "status", resp.StatusCode, want, 0)
		<-closed
	}

	file := throttle.NewReadSeeker(streamtest.OpenFile(t, data), nil)
	testkit.OK(file.Close())
	if _, err := file.Seek(0, io.SeekStart); !errors.Is(err, os.ErrClosed) {
		t.Errorf("Seek in a closed file returned %v", err)
	}
}

// A notifying body reports when net/http has closed it, which may be after Do has returned.
type notifying struct {
	io.ReadCloser
	closed func()
}

func (n notifying) Close() error {
	defer n.closed()
	return n.ReadCloser.Close()
}
