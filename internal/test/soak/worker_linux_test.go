package soak_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/fair"
	"github.com/throttle/throttle/internal/test/testkit"
	"github.com/throttle/throttle/local"
	"github.com/throttle/throttle/nice"
	"github.com/throttle/throttle/quota"
)

const (
	jobVariable = "THROTTLE_SOAK_JOB"
	machineRate = 10 * throttle.MB
)

// A job is what one worker process does: it sends to Addr for its Life, under a shared total and a quota.
type job struct {
	Addr, ShareFile, QuotaFile string
	Plan                       quota.Plan
	Life                       time.Duration
	Seed                       uint64
}

// TestMain lets the test binary act as a worker. One that meets a fault panics.
func TestMain(m *testing.M) {
	text := os.Getenv(jobVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var j job
	testkit.OK(json.Unmarshal([]byte(text), &j))
	j.run()
}

func (j job) run() {
	r := rand.New(rand.NewPCG(4, j.Seed))
	member := testkit.Must(local.Open(j.ShareFile, machineRate, local.WithWeight(1+r.IntN(5))))
	var opts []quota.Option
	if r.IntN(2) == 0 {
		opts = append(opts, quota.WithRefusal())
	}
	volume := testkit.Must(quota.Open(j.QuotaFile, j.Plan, opts...))
	yielding := testkit.Must(nice.New(machineRate))
	limiter := arrange(r, yielding, member, volume)

	ctx, cancel := context.WithTimeout(context.Background(), j.Life)
	defer cancel()
	var streams sync.WaitGroup
	for range 1 + r.IntN(8) {
		r := rand.New(rand.NewPCG(5, r.Uint64()))
		streams.Go(func() {
			for more := true; more; {
				c := testkit.Must(net.Dial("tcp", j.Addr))
				testkit.OK(yielding.WatchWrites(c))
				more = upload(ctx, r, c, limiter())
			}
		})
	}
	streams.Wait()
	// A group refunds its bytes 50 ms after the last wait. A process that is stopped meanwhile has a second chance.
	time.Sleep(100 * time.Millisecond)
	time.Sleep(100 * time.Millisecond)
	testkit.OK(errors.Join(member.Close(), volume.Close()))
}

// arrange puts the three limiters into chains and groups in one of several ways, and returns what makes a stream's limiter.
func arrange(r *rand.Rand, yielding, member, volume throttle.Limiter) func() throttle.Limiter {
	share := func(g *fair.Group) throttle.Limiter { return testkit.Must(g.Share(2)) }
	whole, nested := fair.New(throttle.Chain(yielding, member, volume)), fair.New(share(fair.New(member)))
	ways := []func() throttle.Limiter{
		func() throttle.Limiter { return throttle.Chain(yielding, member, volume) },
		func() throttle.Limiter { return throttle.Chain(bucket.MustNew(machineRate/4), share(whole)) },
		func() throttle.Limiter { return throttle.Chain(yielding, share(nested), volume) },
	}
	return ways[r.IntN(len(ways))]
}

// pattern is what workers send a part of.
var pattern = sync.OnceValue(func() []byte { return testkit.Data(throttle.MB) })

// upload sends an offset, and then the pattern from there on. It reports false once ctx has ended or the quota refuses.
func upload(ctx context.Context, r *rand.Rand, c net.Conn, lim throttle.Limiter) bool {
	offset := r.IntN(len(pattern()))
	testkit.OK(binary.Write(c, binary.BigEndian, uint32(offset)))
	opts := []throttle.Option{throttle.WithContext(ctx), throttle.WithShaping()}
	out := throttle.NewConn(c, nil, lim, opts[:1+r.IntN(2)]...)
	defer func() { testkit.OK(out.Close()) }()
	for left, size := pattern()[offset:], 2000<<r.IntN(9); len(left) > 0; {
		testkit.OK(out.SetWriteDeadline(time.Now().Add(upTo(r, time.Second))))
		n, err := out.Write(left[:min(size, len(left))])
		left = left[n:]
		if ctx.Err() != nil || errors.Is(err, quota.ErrSpent) {
			return false
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			testkit.OK(err)
		}
	}
	return true
}
