package soak_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
	"github.com/throttle/throttle/quota"
)

const workersInPool = 6

// A pool is the workers that count in one quota, and the server that they send to.
type pool struct {
	*testing.T
	job     job
	volume  *quota.Limiter
	mayKill bool

	received, stops, kills, exits atomic.Int64
}

func newPool(t *testing.T, shareFile string, size int64, mayKill bool) *pool {
	ln := testkit.Listen(t)
	resetDay := time.Now().AddDate(0, 0, 14).Day() // far from this run
	p := &pool{T: t, mayKill: mayKill, job: job{
		Addr: ln.Addr().String(), ShareFile: shareFile, QuotaFile: filepath.Join(t.TempDir(), "quota"),
		Plan: testkit.Must(quota.Parse(fmt.Sprintf("%dB/month from %d", size, resetDay))),
	}}
	p.volume = testkit.Must(quota.Open(p.job.QuotaFile, p.job.Plan))
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			go p.receive(c)
		}
	}()
	return p
}

// receive counts an upload, and compares it with the pattern.
func (p *pool) receive(c net.Conn) {
	defer func() { _ = c.Close() }()
	var offset uint32
	if binary.Read(c, binary.BigEndian, &offset) != nil {
		return // its worker was killed
	}
	for want, buf := pattern()[offset:], make([]byte, 64*throttle.KiB); ; {
		n, err := c.Read(buf)
		p.received.Add(int64(n))
		if !bytes.HasPrefix(want, buf[:n]) || err != nil && err != io.EOF { //nolint:errorlint // io.EOF is never wrapped
			p.Errorf("an upload differs from what was sent, or failed: %v", err)
			return
		}
		if want = want[n:]; err != nil {
			return
		}
	}
}

// runWorker starts a worker, stops and continues it at random, and may kill it. It returns when the worker has ended.
func (p *pool) runWorker(r *rand.Rand) {
	j := p.job
	j.Life, j.Seed = time.Second+upTo(r, 15*time.Second), r.Uint64()
	cmd := testkit.Self(p.T)
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(testkit.Must(json.Marshal(j)))), os.Stderr
	testkit.OK(cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for hung := time.After(j.Life + time.Minute); ; {
		select {
		case err := <-ended:
			if p.exits.Add(1); err != nil {
				p.Errorf("the worker with seed %d: %v", j.Seed, err)
			}
			return
		case <-hung:
			p.Errorf("the worker with seed %d has not ended", j.Seed)
			_ = cmd.Process.Signal(syscall.SIGQUIT)
		case <-time.After(upTo(r, 6*time.Second)):
			if p.mayKill && r.IntN(2) == 0 {
				_, _ = cmd.Process.Kill(), <-ended
				p.kills.Add(1)
				return
			}
			_ = cmd.Process.Signal(syscall.SIGSTOP)
			time.Sleep(upTo(r, 2*time.Second))
			_ = cmd.Process.Signal(syscall.SIGCONT)
			p.stops.Add(1)
		}
	}
}

func (p *pool) used() int64 { return testkit.Must(p.volume.Usage()).Used }

// Two pools of processes share one total. One is only stopped, so its quota has to be exact. The other is also killed,
// and its quota runs out.
func TestProcesses(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs this")
	}
	shareFile := filepath.Join(t.TempDir(), "share")
	plan := int64(duration.Seconds() * machineRate * 0.3)
	stopped, killed := newPool(t, shareFile, 1000*throttle.GB, false), newPool(t, shareFile, plan, true)
	received := func() int64 { return stopped.received.Load() + killed.received.Load() }

	ctx := testkit.For(t, *duration)
	var workers sync.WaitGroup
	for i := range 2 * workersInPool {
		workers.Go(func() {
			for r := rand.New(rand.NewPCG(6, uint64(i))); ctx.Err() == nil && !t.Failed(); time.Sleep(upTo(r, 2*time.Second)) {
				[]*pool{stopped, killed}[i%2].runWorker(r)
			}
		})
	}
	peak := mostBeyond(ctx, machineRate, received)
	part := float64(received()) / duration.Seconds() / machineRate
	workers.Wait()

	// The file's 100 ms, the leases, and as much again for a server that reads late.
	testkit.Within(t, "the most that a window had beyond the total", peak, 0, 0.4*machineRate)
	testkit.Within(t, "the part of the total that was used", part, 0.9, 1.01)
	testkit.Eventually(t, "the quota of the stopped is exact", func() bool { return stopped.used() == stopped.received.Load() })
	testkit.Within(t, "the count of the killed", killed.used(), plan*99/100, plan)
	wasted := killed.used() - killed.received.Load()
	testkit.Within(t, "what the kills wasted", wasted, 0, killed.kills.Load()*plan/100)
	operator := testkit.Must(local.Open(shareFile, throttle.Unlimited))
	testkit.Eventually(t, "no member is left", func() bool { return testkit.Must(operator.Inspect(t.Context())).Nodes == 0 })

	for what, count := range map[string]int64{
		"stops": stopped.stops.Load() + killed.stops.Load(), "kills": killed.kills.Load(), "clean exits": stopped.exits.Load(),
	} {
		t.Log(count, what)
		testkit.Within(t, what, count, 1, math.MaxInt64)
	}
	t.Logf("%.1f%% of the total was used, and a window had at most %.0f kB beyond it; kills wasted %d of %d MB",
		100*part, peak/throttle.KB, wasted/throttle.MB, plan/throttle.MB)
}

// mostBeyond watches a count until ctx ends, and returns the most that any window had beyond the rate.
func mostBeyond(ctx context.Context, rate float64, count func() int64) (peak float64) {
	var level float64
	for last, since := count(), time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		before, now := time.Now(), count()
		level = max(0, level+float64(now-last)-rate*time.Since(since).Seconds())
		last, since, peak = now, before, max(peak, level)
	}
	return peak
}
