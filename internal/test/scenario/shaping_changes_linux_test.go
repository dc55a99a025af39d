package scenario

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/bucket"
	"github.com/throttle/throttle/internal/test/testkit"
)

// changeTime is how long a change of rate may take to reach the wire.
const changeTime = 2 * time.Second

// A shapedTransfer sends over loopback until its test ends. It is limited at the sender or at the receiver.
type shapedTransfer struct {
	*bucket.Limiter
	t        *testing.T
	receiver *net.TCPConn
	history  string
}

func startShaped(t *testing.T, name string, upload bool, lim *bucket.Limiter, opts ...throttle.Option) *shapedTransfer {
	testkit.NeedsTCPInfo(t)
	opts = append(opts, throttle.WithShaping(), throttle.WithContext(t.Context()))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	from, to := testkit.TCPPair(t)
	s := &shapedTransfer{Limiter: lim, t: t, receiver: to.(*net.TCPConn), history: name}
	if upload {
		from = throttle.NewConn(from, nil, lim, opts...)
	} else {
		to = throttle.NewConn(to, lim, nil, opts...)
	}
	running.Go(func() {
		for err := error(nil); err == nil; {
			_, err = from.Write(scratch)
		}
	})
	running.Go(func() { _, _ = io.Copy(io.Discard, to) })
	return s
}

// arrived returns the bytes that have crossed the wire, whether or not they have been read.
func (s *shapedTransfer) arrived() (bytes int64) {
	testkit.OK(testkit.Must(s.receiver.SyscallConn()).Control(func(fd uintptr) {
		bytes = int64(testkit.Must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)).Bytes_received)
	}))
	return bytes
}

// hold sets a rate, of which zero is a pause, and waits.
func (s *shapedTransfer) hold(rate throttle.Rate, d time.Duration) {
	if rate == 0 {
		s.history += fmt.Sprintf(", a pause for %v", d)
		s.Pause()
	} else {
		s.history += fmt.Sprintf(", %v for %v", rate, d)
		testkit.OK(s.SetRate(rate))
		s.Resume()
	}
	time.Sleep(d)
}

// rise wants a tenth of a second's worth of a high rate to arrive in time.
func (s *shapedTransfer) rise(rate throttle.Rate) {
	before, start := s.arrived(), time.Now()
	s.hold(rate, 0)
	for s.arrived()-before < int64(rate/10) {
		if time.Since(start) > changeTime+time.Second/10 {
			s.t.Errorf("%s: only %d B arrived after the rise", s.history, s.arrived()-before)
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// cut wants no more than a low rate to arrive once the change has had its time.
func (s *shapedTransfer) cut(rate throttle.Rate) {
	const twoSegments = 128 << 10 // of loopback
	s.hold(rate, changeTime)
	before, start := s.arrived(), time.Now()
	time.Sleep(300 * time.Millisecond)
	if got := s.arrived() - before; float64(got) > 1.1*float64(rate)*time.Since(start).Seconds()+twoSegments {
		s.t.Errorf("%s: %d B arrived in the next %v", s.history, got, time.Since(start))
	}
}

func TestRandomChangesOfRateReachTheWire(t *testing.T) {
	t.Parallel()
	low := []throttle.Rate{0, 1, 100, 2 * throttle.KB, 50 * throttle.KB}
	high := []throttle.Rate{5 * throttle.MB, 10 * throttle.MB}
	var sequences sync.WaitGroup // unlike parallel subtests, these all wait at once
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from []throttle.Rate) throttle.Rate { return from[random.IntN(len(from))] }
		upload := seed%2 == 0
		s := startShaped(t, fmt.Sprintf("seed %d, upload %v", seed, upload), upload, newBucket(pick(high)))
		sequences.Go(func() {
			for range 2 {
				for range 1 + random.IntN(2) {
					s.hold(pick(low), time.Duration(random.IntN(300))*time.Millisecond)
				}
				s.rise(pick(high))
			}
			s.cut(pick(low))
			s.rise(pick(high))
			s.Pause()
		})
	}
	sequences.Wait()
}

// The kernel charges a packet at the pace of the moment when it leaves, and no later rise shortens that wait.
func TestALargeWriteAtALowRateDoesNotDelayARise(t *testing.T) {
	t.Parallel()
	const wait = 200 * time.Millisecond
	var transfers sync.WaitGroup
	for _, burst := range []int64{64 << 10, 200 << 10, 1 << 20} {
		for _, size := range []int{0, int(burst)} {
			lim := newBucket(2*throttle.KB, bucket.WithBurst(burst), bucket.WithInitial(burst))
			s := startShaped(t, fmt.Sprint("a burst of ", burst, " in writes of ", size), true, lim, throttle.WithMinChunk(size))
			transfers.Go(func() {
				s.hold(2*throttle.KB, wait)
				s.rise(10 * throttle.MB)
				s.hold(100, wait)
				s.rise(10 * throttle.MB)
				s.Pause()
			})
		}
	}
	transfers.Wait()
}

// At this rate the kernel's pace is well above the limit, and would spend the burst in a second and a half.
func TestALowRateIsEvenOnTheWire(t *testing.T) {
	t.Parallel()
	const rate = 20 * throttle.KB
	s := startShaped(t, "", true, newBucket(rate, bucket.WithBurst(10*rate), bucket.WithInitial(10*rate)))
	time.Sleep(500 * time.Millisecond)
	for range 2 {
		before, start := s.arrived(), time.Now()
		time.Sleep(500 * time.Millisecond)
		got, due := float64(s.arrived()-before), rate*time.Since(start).Seconds()
		testkit.Within(t, "bytes in half a second", got, due/4, due*2)
	}
}
