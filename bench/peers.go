package main

import (
	"cmp"
	"context"
	"io"
	"net"

	"github.com/juju/ratelimit"
	"github.com/mxk/go-flowrate/flowrate"
	"golang.org/x/time/rate"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/period"
)

// A limit is one rate that any number of writers share.
type limit struct {
	wrap    func(io.Writer) io.Writer
	setRate func(int64)             // nil if the rate cannot change
	conn    func(net.Conn) net.Conn // nil if only writers can be wrapped
}

// A contender makes limits. With a burst of zero, ours has its default and the peers get 10 ms of the rate.
type contender struct {
	name string
	make func(rate, burst int64) limit
}

var (
	ourBucket = contender{"bucket", func(r, burst int64) limit {
		var opts []bucket.Option
		if burst > 0 {
			opts = append(opts, bucket.WithBurst(burst))
		}
		lim := testkit.Must(bucket.New(throttle.Rate(r), opts...))
		return ours(lim, lim.SetRate)
	}}
	ourPeriod = contender{"period", func(r, _ int64) limit {
		lim := testkit.Must(period.New(throttle.Rate(r)))
		return ours(lim, lim.SetRate)
	}}
	ourShares = contender{"fair", func(r, _ int64) limit {
		group := fair.New(testkit.Must(bucket.New(throttle.Rate(r))))
		return limit{wrap: func(w io.Writer) io.Writer { return throttle.NewWriter(w, testkit.Must(group.Share(1))) }}
	}}
	xTime = contender{"x/time", func(r, burst int64) limit {
		lim := rate.NewLimiter(rate.Limit(r), int(careful(r, burst)))
		return limit{
			wrap:    func(w io.Writer) io.Writer { return xTimeWriter{w, lim} },
			setRate: func(r int64) { lim.SetLimit(rate.Limit(r)); lim.SetBurst(int(careful(r, burst))) },
		}
	}}
	juju = contender{"juju", func(r, burst int64) limit {
		lim := ratelimit.NewBucketWithRate(float64(r), careful(r, burst))
		return limit{wrap: func(w io.Writer) io.Writer { return ratelimit.Writer(w, lim) }}
	}}
	flowRate = contender{"flowrate", func(r, _ int64) limit {
		shared := flowrate.New(0, 0)
		return limit{wrap: func(w io.Writer) io.Writer {
			fw := flowrate.NewWriter(w, r)
			fw.Monitor = shared
			return fw
		}}
	}}
	unthrottled = contender{"unthrottled", func(_, _ int64) limit {
		return limit{wrap: func(w io.Writer) io.Writer { return w }}
	}}

	contenders = []contender{ourBucket, xTime, juju, flowRate}
)

func ours(lim throttle.Limiter, setRate func(throttle.Rate) error) limit {
	return limit{
		func(w io.Writer) io.Writer { return throttle.NewWriter(w, lim) },
		func(r int64) { testkit.OK(setRate(throttle.Rate(r))) },
		func(c net.Conn) net.Conn { return throttle.NewConn(c, nil, lim) },
	}
}

func careful(rate, burst int64) int64 { return cmp.Or(burst, max(1, rate/100)) }

// xTimeWriter is the wrapper that users of x/time write.
type xTimeWriter struct {
	w   io.Writer
	lim *rate.Limiter
}

func (x xTimeWriter) Write(p []byte) (total int, err error) {
	for total < len(p) && err == nil {
		n := min(len(p)-total, x.lim.Burst())
		if err = x.lim.WaitN(context.Background(), n); err == nil {
			n, err = x.w.Write(p[total : total+n])
			total += n
		}
	}
	return total, err
}
