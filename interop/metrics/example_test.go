package metrics

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
)

// A collector exports the Stats of limiters, each under its key as the label "limiter".
type collector map[string]interface{ Stats() throttle.Stats }

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("throttle_"+name, help, []string{"limiter"}, nil)
}

var (
	taken    = describe("taken_bytes_total", "Bytes granted or charged, before refunds.")
	refunded = describe("refunded_bytes_total", "Bytes given back unused.")
	waits    = describe("waits_total", "Calls that had to wait.")
	waitTime = describe("wait_seconds_total", "The sum of the waits that have ended.")
	waiting  = describe("waiting_callers", "Callers that are waiting now.")
)

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	for name, lim := range c {
		s := lim.Stats()
		out <- prometheus.MustNewConstMetric(taken, prometheus.CounterValue, float64(s.Bytes+s.Refunded), name)
		out <- prometheus.MustNewConstMetric(refunded, prometheus.CounterValue, float64(s.Refunded), name)
		out <- prometheus.MustNewConstMetric(waits, prometheus.CounterValue, float64(s.Waits), name)
		out <- prometheus.MustNewConstMetric(waitTime, prometheus.CounterValue, s.WaitTime.Seconds(), name)
		out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(s.Waiting), name)
	}
}

func Example() {
	up := bucket.MustNew(throttle.MB)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{"up": up})

	up.Charge(1000)
	up.Refund(400)
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families[:2] {
		fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
	}
	// Output:
	// throttle_refunded_bytes_total 400
	// throttle_taken_bytes_total 1000
}
